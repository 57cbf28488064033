"""Maximising the exact likelihood: a tether is eased for as long as the grid and the work allow."""

from typing import NamedTuple

import numpy as np

from sojourn.jump.exact.footing import Footing, smoothed
from sojourn.optimize.newton import Optimum
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.tether import Easing, Tether

_PATIENCE, _SPARE_WORK = 1_000, 1e9  # ordinary passes; and some seconds' work besides, in a shard's units
_STAGE_PASSES = 100
_TOLERABLE_STEP_ERROR = 0.1
_SECOND_STRENGTH = 1e-5


class Stage(NamedTuple):
    footing: Footing
    strength: float  # of the tether


def maximize(first: Stage, coordinates: Coordinates, tether: Tether) -> tuple[Optimum, Stage]:
    """Return also the last stage. The optimum's value includes any roughness."""
    climb = _Climb(first.footing, coordinates, tether)
    best, last = climb.run(first)
    # A likelihood that is flat somewhere often has several maxima. So what ran off is put back, and let go at once.
    while best.converged and climb.affords_another() and np.abs(drift := tether.runaway(best)).max() > 1:
        again, bar = Stage(last.footing._replace(guess=best.parameters - drift), _SECOND_STRENGTH), best.value - 1e-3
        other, its_last = climb.run(again, bar)
        if not (other.converged and other.value < bar):
            break
        best, last = other, its_last
    return best, last


class _Climb:
    def __init__(self, footing: Footing, coordinates: Coordinates, tether: Tether) -> None:
        self._coordinates, self._tether, self._rates = coordinates, tether, footing.likelihood.rates
        self._likelihoods = [footing.likelihood]
        self._allowance = _SPARE_WORK + (_PATIENCE + 8 * self._rates.size) * footing.likelihood.work

    def run(self, stage: Stage, bar: float = np.inf) -> tuple[Optimum, Stage]:
        """A climb that is not below the `bar` is not worth a finer grid, or a Hessian."""
        footing, search, checked_at = stage.footing, self._begun(stage), stage.footing.guess
        if not np.isfinite(search.value):
            return search.optimum(converged=False), stage
        trail: list[Stage] = []
        while search.strength:
            search.follow()
            moved = search.parameters - checked_at
            if self._rates.any_smooth and (footing.step_error is None or moved @ self._tether.metric @ moved > 1):
                (footing, grid), checked_at = footing.checked(search.parameters, search.basis), search.parameters
                if grid and not footing.is_finest and search.own_value < bar:
                    finer = Footing(grid.likelihood(self._rates, footing.likelihood.population), checked_at, grid)
                    self._likelihoods.append(finer.likelihood)
                    anew = self._begun(Stage(finer, search.strength))
                    if np.isfinite(anew.value) and self._affords(finer):
                        footing, search = finer, anew
                        continue
                if trail and (footing.step_error or 0) > _TOLERABLE_STEP_ERROR:
                    footing, search = trail[-1].footing, self._begun(trail.pop())
                    break
            trail.append(Stage(footing._replace(guess=search.parameters), search.strength))
            if not search.ease(self._affords(footing)):
                break
        while search.own_value < bar:
            near = 1e-6 if footing.likelihood.sample else 1e-10
            if search.conclude(near, hessians=4 if self._affords(footing, 3) or not trail else 1):
                return search.optimum(converged=True), Stage(footing, search.strength)
            if not trail:
                break
            # At extreme rates, rounding error can hide the optimum of the rest. An earlier stage is short of them.
            stage, trail = trail[(len(trail) - 1) * 2 // 3], trail[: (len(trail) - 1) * 2 // 3]
            footing, search = stage.footing, self._begun(stage)
        return search.optimum(converged=False), stage

    def affords_another(self) -> bool:
        return self._spent() < self._allowance / 4

    def _affords(self, footing: Footing, stages: int = 1) -> bool:
        """Each with a Hessian."""
        ahead = stages * (_STAGE_PASSES + 2 * self._rates.size) * footing.likelihood.latest_work
        return self._spent() + ahead < self._allowance

    def _spent(self) -> float:
        return sum(each.spent_work for each in self._likelihoods)

    def _begun(self, stage: Stage) -> Easing:
        likelihood, guess = stage.footing[:2]
        return Easing(smoothed(likelihood), guess, self._coordinates, self._tether, stage.strength)
