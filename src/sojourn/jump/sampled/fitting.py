"""Newton's method on the sampled gradient and Louis's information, in rounds of sweeps that grow longer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.exact.footing import find_footing, smoothed
from sojourn.jump.inference import WORK
from sojourn.jump.problem import Problem
from sojourn.jump.sampled.assembly import Assembly
from sojourn.jump.sampled.brake import Brake
from sojourn.jump.sampled.ensemble import Moments
from sojourn.jump.sampled.midpoint import midpoint_model
from sojourn.jump.sampled.stepping import Group, Local, Step, groups_of
from sojourn.optimize.newton import approach

# Monte Carlo errors as shares of the standard errors. Their root mean square is brought to ENOUGH, which takes as many
# sweeps in a large model as in a small one; the largest to AIM, if that is within WORK. Above TOLERABLE is no estimate.
AIM, ENOUGH, TOLERABLE = 0.06, 0.1, 0.5
_LEAST_PATIENCE, _MOST_SWEEPS = 300, 4_000  # of each chain. Between these, a fit gives up somewhat after WORK.
_LEAST_POOLED = 16
_GROWTH = 4  # a round adds this fraction of the sweeps so far

# From parameters, the log-likelihood's gradient and a curvature, to the next parameters.
MStep = Callable[[Floats, Floats, Floats], Floats]


class Estimate(NamedTuple):
    parameters: Floats
    information: Floats
    noise: Floats  # the Monte Carlo covariance of the gradient
    converged: bool
    typical_error: float
    largest_error: float
    sweeps: int  # of each chain
    is_held: bool  # whether the brake holds something


def midpoint_fit(problem: Problem) -> Floats:
    """A light pull to the crude fit keeps rates that this rough model cannot determine within the sampler's reach."""
    rates, population = midpoint_model(problem.rates, problem.population)
    footing = find_footing(problem._replace(rates=rates, population=population))
    loss = problem.tether.on(smoothed(footing.likelihood), 0.25)
    return approach(loss, footing.guess, problem.coordinates, decrement=0.01 * len(problem.start))


def climb(
    problem: Problem,
    assembly: Assembly,
    brake: Brake,
    start: Floats,
    precision: Floats,
    m_step: MStep | None = None,
    rough: bool = False,
) -> Estimate:
    """Rounds of sweeps, each followed by a step. A group's rounds are pooled while its steps are no more than noise.

    parameters' `precision` parameters / 2 is taken from the log-likelihood. A `rough` climb ends once that is so.
    """
    groups, n_units, updates = groups_of(problem), assembly.n_units, assembly.updates
    pools: list[Local | None] = [None] * len(groups)
    parameters, spent, work, typical = start, 0, 0.0, 0.0
    estimate: Estimate | None = None
    while True:
        length, n_unscored = max(2, spent // _GROWTH), 1 + spent // 40 if spent else 3
        if typical > ENOUGH and work > WORK:  # the last round need only make up what is lacking
            length = min(length, 4 + int(spent * ((typical / ENOUGH) ** 2 - 1)))
        moments, spent = assembly.moments(parameters, n_unscored, length), spent + n_unscored + length
        work, tether = work + (n_unscored + length) * updates * brake.slowdown, brake.precision
        latest = [group.local(parameters, moments, precision, length) for group in groups]
        pooled = [new if old is None else old.joined(new) for old, new in zip(pools, latest, strict=True)]
        steps = [group.step(pool, n_units, tether) for group, pool in zip(groups, pooled, strict=True)]
        target = _whole(groups, [pool.parameters for pool in pooled])
        if m_step is None:
            target += _whole(groups, [step.move for step in steps])
        else:
            gradient = _whole(groups, [step.gradient for step in steps])
            target = m_step(target, gradient, _whole(groups, [step.curvature for step in steps]))
        pools = [
            pool if _is_near((target - parameters)[group.indices], step, pool.length / length) else None
            for group, pool, step in zip(groups, pooled, steps, strict=True)
        ]
        moves = [
            group.shortened((target - parameters)[group.indices], step, new.gradient + step.gradient - pool.gradient)
            for group, step, new, pool in zip(groups, steps, latest, pooled, strict=True)
        ]
        parameters = brake.moved(parameters, _whole(groups, moves))
        least = min(pool.length if pool else 0 for pool in pools)
        shares = np.concatenate([step.noise[step.is_determined] / step.errors[step.is_determined] for step in steps])
        largest, typical = shares.max(initial=0.0), float(np.sqrt(shares @ shares / max(len(shares), 1)))
        is_clear = not any((step.is_open & ~step.is_determined).any() for step in steps)
        is_precise = is_clear and (largest < AIM or (typical < ENOUGH and work > WORK))
        is_settled = least >= (4 if rough else _LEAST_POOLED)
        is_done = is_settled and (rough or is_precise)
        is_late = spent > _MOST_SWEEPS or (spent > _LEAST_PATIENCE and work > 1.5 * WORK)
        # A late move along a plateau may empty the pools, and must not lose what was settled before it.
        converged = bool(is_settled and typical < TOLERABLE)
        if converged or is_done or (is_late and not estimate):
            information = _whole(groups, [step.information for step in steps])
            noise = _whole(groups, [pool.noise for pool in pooled])
            point, is_held = parameters if rough else target, any(step.is_held for step in steps)
            estimate = Estimate(point, information, noise, converged, typical, float(largest), spent, is_held)
        if estimate and (is_done or is_late):
            return estimate


def positive_information(problem: Problem, moments: Moments, n_units: int, length: int) -> Floats:
    """The observed information of `length` sweeps, raised where they leave it in doubt."""
    groups, nothing = groups_of(problem), np.zeros((problem.rates.size,) * 2)
    level = moments._replace(gradient=0 * moments.gradient)
    steps = [group.step(group.local(problem.start, level, nothing, length), n_units, nothing) for group in groups]
    return _whole(groups, [step.curvature for step in steps])


def _is_near(move: Floats, step: Step, rounds: float) -> bool:
    """`rounds` is the pool's length over the latest round's."""
    reach = 3 * step.noise * np.sqrt(rounds + 1) + np.minimum(step.errors / 2, 0.3)
    return bool((np.abs(move) < reach)[step.is_open].all())


def _whole(groups: list[Group], parts: list[Floats]) -> Floats:
    """The vector, or the matrix, that has each group's part."""
    whole = np.zeros((sum(len(group.indices) for group in groups),) * parts[0].ndim)
    for group, part in zip(groups, parts, strict=True):
        whole[np.ix_(*[group.indices] * part.ndim)] = part
    return whole
