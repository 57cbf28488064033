"""Stochastic EM, which turns into Newton's method on Louis's information as the runs grow longer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import add
from sojourn.jump.exact.fitting import find_footing, smoothed
from sojourn.jump.problem import Problem
from sojourn.jump.sampled.midpoint import midpoint_model
from sojourn.jump.sampled.moments import Ensemble, Moments
from sojourn.optimize.newton import FLAT, approach
from sojourn.optimize.prior import WithPrior
from sojourn.optimize.scaling import Coordinates

# Monte Carlo errors as shares of the standard errors. The largest is brought to AIM if that takes no more than WORK;
# their root mean square to ENOUGH if that takes no more than twice as much; and above TOLERABLE there is no estimate.
AIM, ENOUGH, TOLERABLE = 0.06, 0.25, 0.5
WORK = 1.2e8  # updates of one component over one interval
_LEAST_SWEEPS, _MOST_SWEEPS, _MOST_ROUNDS = 48, 8_000, 60
_MOST_MISSING = 0.997  # a larger share of the information is not told from all of it

# From parameters, the log-likelihood's gradient and a curvature, to the next parameters.
MStep = Callable[[Floats, Floats, Floats], Floats]


class Estimate(NamedTuple):
    parameters: Floats
    information: Floats
    noise: Floats  # the Monte Carlo covariance of the gradient
    converged: bool
    typical_error: float
    largest_error: float
    sweeps: int
    subject_scores: Floats


def midpoint_fit(problem: Problem) -> Floats:
    """A light pull to the crude fit keeps rates that this rough model cannot determine within the sampler's reach."""
    frozen = midpoint_model(problem.rates, problem.cohort)
    footing = find_footing(frozen.rates, frozen.cohort, problem.start, problem.coordinates)
    loss = WithPrior(smoothed(footing.likelihood), problem.start, 0.25 * problem.metric)
    return approach(loss, footing.guess, problem.coordinates, decrement=0.01 * len(problem.start))


def climb(
    problem: Problem,
    ensemble: Ensemble,
    start: Floats,
    precision: Floats,
    m_step: MStep | None = None,
    by_subject: bool = False,
    rough: bool = False,
) -> Estimate:
    """Rounds of sweeps, each followed by a step. Once the steps are no more than noise, the rounds are pooled.

    parameters' `precision` parameters / 2 is taken from the log-likelihood. A `rough` climb ends before pooling.
    """
    frames = _frames(problem, ensemble)
    parameters, length, spent = start, 2, 0
    pool: _Pool | None = None
    for round_number in range(_MOST_ROUNDS):
        moments = ensemble.moments(parameters, 3 if round_number else 8, length, by_subject)
        spent += length + 3
        latest = _Pool.of(parameters, moments, precision, ensemble.subject_scores, length)
        pool = latest if pool is None else pool.joined(latest)
        # EM itself would count no information as missing. More can be, as it is measured better.
        step = _Step(pool.moments, frames, most_missing=min(1 - 1 / (1 + pool.length), 0.99) if round_number else 0.5)
        target = (
            pool.parameters + step.move
            if m_step is None
            else m_step(pool.parameters, pool.moments.gradient, step.curvature)
        )
        excess = (
            np.abs(target - parameters)
            - 4 * step.noise * np.sqrt(pool.length / length + 1)
            - np.minimum(step.errors / 2, 0.3)
        )
        is_near = (excess[step.is_determined] < 0).all()
        parameters = parameters + (target - parameters) / max(1.0, np.abs(target - parameters).max() / 1.5)
        shares = np.append((step.noise / step.errors)[step.is_determined], 1e-9)
        typical, largest = float(np.sqrt(np.mean(shares**2))), float(shares.max())
        affordable = WORK / ensemble.updates - spent
        is_exhausted = spent > max(2 * WORK / ensemble.updates, 4 * _LEAST_SWEEPS) or pool.length >= _MOST_SWEEPS
        if not is_near or pool.length < 8:
            if is_exhausted:
                break
            pool, length = None, min(length + 2, 16) if length < 16 else length
            continue
        if rough:
            break
        wanted = max(
            min(pool.length * ((largest / AIM) ** 2 - 1), affordable),
            min(
                pool.length * ((typical / ENOUGH) ** 2 - 1), max(2 * WORK / ensemble.updates, 4 * _LEAST_SWEEPS) - spent
            ),
            _LEAST_SWEEPS - pool.length,
        )
        if wanted < 1 or is_exhausted:
            information = _Step(pool.moments, frames, most_missing=1.0).curvature
            return Estimate(
                parameters,
                information,
                pool.moments.noise,
                typical < TOLERABLE,
                typical,
                largest,
                2 * spent,
                pool.subject_scores,
            )
        length = int(np.clip(1.1 * wanted, 8, 3 * pool.length))
    return Estimate(
        parameters, moments.complete, moments.noise, False, typical, largest, 2 * spent, latest.subject_scores
    )


def observed_information(problem: Problem, ensemble: Ensemble, parts: list[Moments]) -> Floats:
    """That of several sets of subjects together, kept positive."""
    return _Step(add(parts), _frames(problem, ensemble), most_missing=0.99).curvature


def _frames(problem: Problem, ensemble: Ensemble) -> list[tuple[Ints, Floats]]:
    return [(group, Coordinates.whitening(problem.metric[np.ix_(group, group)]).basis) for group in ensemble.groups]


class _Pool(NamedTuple):
    """Means over rounds, weighed by their lengths."""

    parameters: Floats
    moments: Moments
    subject_scores: Floats
    length: int

    @classmethod
    def of(
        cls, parameters: Floats, moments: Moments, precision: Floats, subject_scores: Floats, length: int
    ) -> "_Pool":
        penalised = moments._replace(
            gradient=moments.gradient - precision @ parameters, complete=moments.complete + precision
        )
        return cls(parameters, penalised, subject_scores, length)

    def joined(self, other: "_Pool") -> "_Pool":
        share = other.length / (self.length + other.length)

        def mean(one: Floats, another: Floats) -> Floats:
            return (1 - share) * one + share * another

        moments = Moments._make(map(mean, self.moments, other.moments))
        moments = moments._replace(noise=(1 - share) ** 2 * self.moments.noise + share**2 * other.moments.noise)
        return _Pool(
            mean(self.parameters, other.parameters),
            moments,
            mean(self.subject_scores, other.subject_scores),
            self.length + other.length,
        )


class _Step:
    """Newton's step, with the share of information that counts as missing capped in every direction."""

    def __init__(self, moments: Moments, frames: list[tuple[Ints, Floats]], most_missing: float) -> None:
        gradient, complete, missing, noise = moments
        self.curvature = np.zeros_like(complete)
        self.move, self.errors, self.noise = np.zeros((3, len(gradient)))
        self.is_determined = np.zeros(len(gradient), bool)
        for group, basis in frames:
            block = np.ix_(group, group)
            sizes, turn = np.linalg.eigh(basis.T @ complete[block] @ basis)
            unit = basis @ turn / np.sqrt(np.maximum(sizes, 1e-12))  # makes the complete information the identity
            shares, turn = np.linalg.eigh(unit.T @ missing[block] @ unit)
            kept = np.where(shares > _MOST_MISSING, 1 - most_missing, 1 - np.clip(shares, 0, most_missing))
            back = complete[block] @ unit @ turn
            self.curvature[block] = back * kept @ back.T
            sizes, turn = np.linalg.eigh(basis.T @ self.curvature[block] @ basis)
            directions = basis @ turn
            covariance = directions / np.maximum(sizes, FLAT / 10) @ directions.T
            self.move[group], self.errors[group] = covariance @ gradient[group], np.sqrt(np.diag(covariance))
            self.noise[group] = np.sqrt(np.abs(np.einsum("ij,ij->i", covariance @ noise[block], covariance)))
            flat_part = np.linalg.norm(directions[:, sizes <= FLAT], axis=1) / np.sqrt(FLAT)
            self.is_determined[group] = flat_part < self.errors[group] / 10
