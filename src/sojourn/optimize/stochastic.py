"""Doubly stochastic variance-reduced proximal gradient descent (Achab, Guilloux, Gaïffas and Bacry).

The loss is a sum over events, and each event's gradient is itself a mean. A phase takes the exact gradient at a
snapshot, and then many cheap steps that correct it from a few events and a few draws for each.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.progress import report
from sojourn.engine.random import generator
from sojourn.optimize.norms import Norm
from sojourn.optimize.proximal import PathSolver, SmoothLoss
from sojourn.optimize.quadratic import Diagonal

Estimate = Literal["coupled", "importance", "mcmc"]
Change = Callable[[Floats], Floats]  # estimates the gradient at some coefficients less that at the snapshot

_FIRST_DRAWS = 10
_MOST_UNCOUPLED_DRAWS = 640
_COUPLED_DRAWS = 50
_MOST_COUPLED_DRAWS = 1_600
_LEAST_BATCH = 8
_LEAST_STEPS, _USUAL_STEPS, _MOST_STEPS = 50, 400, 6_400
_MOST_PHASES = 60
_SLOW = 0.3  # if a phase leaves more than this share of the violation, the next is longer
_PROBES, _POWER_STEPS, _NUDGE = 3, 6, 1e-4


class Plan(NamedTuple):
    """A phase. The coupled estimate uses the same draws at the snapshot; the others use its exact means."""

    estimate: Estimate
    draws: int  # for each event
    batch: int  # events in each step
    steps: int


class Changes(Protocol):
    events: int

    def changes(self, snapshot: Floats, terms: Ints, plan: Plan, source: np.random.Generator) -> Iterator[Change]:
        """One for each step. They depend on the state of `source` alone."""


@dataclass(frozen=True)
class Shared(Norm):
    """The constraint that coefficients with one label are equal, and those with the label -1 are 0."""

    labels: Ints

    def value(self, coef: Floats) -> float:
        return 0.0

    def prox(self, point: Floats, step: Floats) -> Floats:
        places = self.labels.ravel() + 1
        means = np.bincount(places, point.ravel()) / np.maximum(np.bincount(places), 1)
        return np.where(self.labels < 0, 0.0, means[self.labels + 1])

    def levelled(self, curvature: Floats) -> Floats:
        most = np.zeros(self.labels.max() + 2)
        np.maximum.at(most, self.labels, curvature)
        return np.asarray(most[self.labels])


class StochasticSolver(PathSolver):
    """The noise of the importance and MCMC estimates does not vanish at the optimum, so their draws double in each
    phase. Once those would cost too much, the coupled estimate finishes."""

    def __init__(self, loss: SmoothLoss, norm: Norm, changes: Changes, estimate: Estimate, random_state: int) -> None:
        super().__init__(loss, norm, "fista")  # which, like this, takes diagonal steps and no guesses
        self._changes, self._source = changes, generator(random_state)
        self._first_steps = steps = int(np.clip(changes.events // _LEAST_BATCH, _LEAST_STEPS, _USUAL_STEPS))
        draws = _COUPLED_DRAWS if estimate == "coupled" else _FIRST_DRAWS
        self._plan = Plan(estimate, draws, max(_LEAST_BATCH, -(-changes.events // steps)), steps)

    def _descend(self, strength: float, tolerance: Floats, guess: tuple[Floats, Floats] | None) -> bool:
        terms, model = self._terms, self._model
        assert model is not None
        self._plan = self._plan._replace(steps=self._first_steps)
        coef, point, caution, last_gap = self.coef[..., terms], self._point, 1.0, np.inf
        for phase in range(_MOST_PHASES + 1):
            gap, penalty = model.assess(coef, point.gradient, strength, tolerance)
            if gap <= 1 or phase == _MOST_PHASES:
                break
            report("Fitting", 1 - np.log(gap) / np.log(1 / tolerance.min()))
            if _SLOW * last_gap < gap != last_gap and self._plan.estimate == "coupled":
                self._plan = self._plan._replace(steps=min(2 * self._plan.steps, _MOST_STEPS))
            with np.errstate(over="ignore", invalid="ignore"):
                trial = self._phase(coef, point.gradient, model, strength, caution)
            there = self.loss.evaluate(trial, terms)
            bar = point.value + penalty
            if has_fallen := there.value + strength * model.norm.value(trial) <= bar + 1e-13 * abs(bar):
                coef, point, caution = trial, there, min(1.0, 1.5 * caution)
            elif self._plan.estimate == "coupled":  # the draws have missed some of the curvature
                model, caution = self._refresh(coef), caution / 2
            self._plan, last_gap = _next(self._plan, has_fallen), gap
        if phase:  # an average of iterates is only nearly sparse
            rounded = model.norm.prox(coef - model.step * point.gradient, model.step * strength)
            if gap <= 1 and len(np.unique(np.append(rounded, 0))) != len(np.unique(np.append(coef, 0))):
                coef, point = rounded, self.loss.evaluate(rounded, terms)
        self.coef[..., terms], self._point = coef, point
        return bool(gap <= 1)

    def _phase(self, snapshot: Floats, gradient: Floats, model: Diagonal, strength: float, caution: float) -> Floats:
        """The average of the later half of the iterates."""
        step = model.step * caution / self._sharpness(snapshot, model.step)
        coef, total, reach, skipped = snapshot, np.zeros(snapshot.shape), step * strength, self._plan.steps // 2
        for done, change in enumerate(self._changes.changes(snapshot, self._terms, self._plan, self._source)):
            point = coef - step * (gradient + change(coef))
            if not np.isfinite(point.sum()):
                break
            coef = model.norm.prox(point, reach)
            total += coef * (done >= skipped)
        return total / (self._plan.steps - skipped)

    def _sharpness(self, snapshot: Floats, step: Floats) -> float:
        """The largest curvature of a few batches in units of 1 / step, by the power method, and no less than 1."""
        plan, largest = self._plan._replace(estimate="coupled", draws=_COUPLED_DRAWS, steps=_PROBES), 1.0
        roots = np.sqrt(step)
        for change in self._changes.changes(snapshot, self._terms, plan, self._source):
            image = self._source.normal(size=snapshot.shape)
            for _ in range(_POWER_STEPS):
                image = roots * change(snapshot + roots * image * _NUDGE / (np.linalg.norm(image) + 1e-300)) / _NUDGE
            largest = max(largest, float(np.linalg.norm(image)))
        return largest


def _next(plan: Plan, has_fallen: bool) -> Plan:
    if plan.estimate == "coupled":
        return plan if has_fallen else plan._replace(draws=min(2 * plan.draws, _MOST_COUPLED_DRAWS))
    if plan.draws < _MOST_UNCOUPLED_DRAWS:
        return plan._replace(draws=2 * plan.draws)
    return plan._replace(estimate="coupled", draws=_COUPLED_DRAWS)
