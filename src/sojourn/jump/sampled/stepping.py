"""From sampled moments to Newton's step, trusting each direction only as far as the sampling has measured it."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sojourn.arrays import Bools, Floats, Ints
from sojourn.jump.problem import Problem
from sojourn.jump.sampled.ensemble import Moments, is_joint
from sojourn.jump.sampled.sampler import own_parameters
from sojourn.optimize.newton import FLAT
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.tether import is_held

_LONGEST_STEP = 1.0  # along one direction, in typical log rates
_FAR = 0.3  # in standard errors
_RADII = 0.3, 1.0, 4.0  # of a whole move: the least, the first and the most
_DAMPINGS = np.append(0, np.geomspace(1e-3, 1e7, 80))
_SIGNIFICANT = 5.0  # about two errors of a variance, as a multiple of 1 / sqrt(draws)
_LEAST_KEPT = 1e-4  # a rate that keeps a smaller share of its information, and has little, is as good as infinite
_NOISE_BETWEEN = 0.1  # the share of a variance that noise in the entries between components may add to it


class Local(NamedTuple):
    """The moments of one group of parameters around a point, as means over `length` sweeps."""

    parameters: Floats
    gradient: Floats
    observed: Floats
    complete: Floats
    missing: Floats
    noise: Floats
    between: Floats  # by columns, if the group holds several components
    blocks: Floats  # (2, columns, columns) likewise, the observed and complete information
    length: int

    def joined(self, other: "Local") -> "Local":
        share = other.length / (self.length + other.length)
        means = (
            (1 - share) * np.asarray(one) + share * np.asarray(another)
            for one, another in zip(self, other, strict=True)
        )
        noise = (1 - share) ** 2 * self.noise + share**2 * other.noise
        return Local._make(means)._replace(noise=noise, length=self.length + other.length)


class Step(NamedTuple):
    move: Floats
    gradient: Floats  # with the pull of the brake's tether, where that holds
    curvature: Floats  # positive, and damped so that the move is short
    information: Floats  # nil in the directions in which it is not told from nil
    errors: Floats
    noise: Floats  # the move's Monte Carlo errors
    is_open: Bools  # whether the parameter is determined, or may be with more sweeps
    is_determined: Bools
    is_held: bool


class Group:
    """Components whose parameters move together."""

    def __init__(self, problem: Problem, columns: list[Ints], first_column: int, first_entry: int) -> None:
        self._widths, joined = np.array([len(own) for own in columns]), np.concatenate(columns)
        self.indices = np.unique(joined)
        self._start = problem.start[self.indices]
        self._summing = (self.indices[:, None] == joined).astype(float)
        self._columns = slice(first_column, first_column + len(joined))
        self._entries = slice(first_entry, first_entry + self._widths @ self._widths)
        self._basis = Coordinates.whitening(problem.metric[np.ix_(self.indices, self.indices)]).basis
        self._radius, self._last, self._slope = _RADII[1], np.zeros(len(self.indices)), 0.0

    def local(self, parameters: Floats, moments: Moments, precision: Floats, length: int) -> Local:
        """parameters' `precision` parameters / 2 is taken from the log-likelihood."""
        own, prior = parameters[self.indices], precision[np.ix_(self.indices, self.indices)]
        observed, complete, missing, noise = (self._matrix(flat) for flat in moments[1:5])
        between, blocks = np.empty(0), np.empty(0)
        if moments.between is not None:
            between, noise, blocks = (
                (moments.between[0] + moments.between[0].T) / 2,
                moments.between[1],
                np.stack([observed, complete]),
            )
        observed, complete, missing, noise = (
            self._summing @ each @ self._summing.T for each in (observed, complete, missing, noise)
        )
        gradient = self._summing @ moments.gradient[self._columns] - prior @ own
        return Local(own, gradient, observed + prior, complete + prior, missing, noise, between, blocks, length)

    def step(self, local: Local, n_units: int, tether: Floats) -> Step:
        """`tether` is the precision of a pull to the crude fit. It is ignored where the data outweigh it."""
        observed = local.observed + (self._between(local, n_units) if local.between.size else 0.0)
        tether = tether[np.ix_(self.indices, self.indices)]
        sizes, turn = np.linalg.eigh(self._basis.T @ (observed + tether) @ self._basis)
        directions = self._basis @ turn
        grips = np.sum(directions * (tether @ directions), axis=0)
        tugs, sizes = (local.parameters - self._start) @ tether @ directions, sizes - grips
        held = is_held(sizes, tugs) & (grips > FLAT / 10)
        complete, missing, noise = (np.abs(np.sum(directions * (each @ directions), axis=0)) for each in local[3:6])
        nil = np.maximum(FLAT, np.minimum(_LEAST_KEPT * complete, 1.0))
        doubt = _SIGNIFICANT * np.sqrt(missing * noise / n_units)
        trusted = np.maximum.reduce([np.abs(sizes) + held * grips, doubt, np.where(nil > FLAT, nil, FLAT / 10)])
        pull = directions.T @ local.gradient - held * tugs
        damped = np.maximum(trusted, np.abs(pull) / _LONGEST_STEP)
        covariance, back = directions / trusted @ directions.T, np.linalg.pinv(directions)
        # Along a curved valley the moves stay short, and look settled, while the optimum is far off or at infinity.
        is_far = (damped > trusted) & (pull**2 > _FAR**2 * trusted + 9 * noise)
        errors, is_lost = np.sqrt(np.diag(covariance)), held | is_far | (sizes <= np.maximum(nil, doubt))

        def is_clear_of(lost: Bools) -> Bools:
            rest = np.linalg.norm(directions[:, ~lost] / np.sqrt(trusted[~lost]), axis=1)
            return np.linalg.norm(directions[:, lost], axis=1) < np.sqrt(FLAT) * rest / 10

        return Step(
            move=directions @ (pull / damped),
            gradient=local.gradient - (held * tugs) @ back,
            curvature=back.T * damped @ back,
            information=back.T * np.where(is_lost, 0.0, sizes) @ back,
            errors=errors,
            noise=np.sqrt(np.abs(np.sum(covariance @ local.noise * covariance, axis=1))),
            is_open=is_clear_of(held | (trusted <= nil)),
            is_determined=is_clear_of(is_lost),
            is_held=bool(held.any()),
        )

    def shortened(self, move: Floats, step: Step, gradient: Floats) -> Floats:
        """Keep the weakest directions, together, within a radius that halves whenever the last move overshot.

        There is no likelihood to judge a move by, so it is judged by the `gradient` that was found at its end.
        """
        overshot = gradient @ self._last < -abs(self._slope) / 2
        self._radius = float(np.clip(self._radius * (0.5 if overshot else 1.5), _RADII[0], _RADII[2]))
        sizes, turn = np.linalg.eigh(self._basis.T @ step.curvature @ self._basis)
        parts = turn.T @ np.linalg.lstsq(self._basis, move)[0]
        tries = parts * sizes / (sizes + _DAMPINGS[:, None])
        chosen = tries[np.count_nonzero(np.linalg.norm(tries[:-1], axis=1) > self._radius)]
        self._last = move + self._basis @ turn @ (chosen - parts)
        self._slope = gradient @ self._last
        return self._last

    def _matrix(self, flat: Floats) -> Floats:
        parts = np.split(flat[self._entries], np.cumsum(self._widths**2))
        matrix = block_diag(*(part.reshape(width, width) for part, width in zip(parts, self._widths, strict=False)))
        return (matrix + matrix.T) / 2

    def _between(self, local: Local, n_units: int) -> Floats:
        """The information between components, faded where it is mostly noise.

        It comes from drawn paths, so its noise is on the scale of the complete information, however little is observed.
        """
        units, backs, shares = [], [], []
        for stop, width in zip(np.cumsum(self._widths), self._widths, strict=True):
            observed, complete = local.blocks[:, stop - width : stop, stop - width : stop]
            complete = complete + FLAT * np.eye(width)  # with no time at risk it is rounding error, of either sign
            unit = Coordinates.whitening(complete).basis
            kept, turn = np.linalg.eigh(unit.T @ observed @ unit)
            units.append(unit @ turn)
            backs.append(self._summing[:, stop - width : stop] @ complete @ unit @ turn)
            shares.append(np.abs(kept))
        unit, back, kept = block_diag(*units), np.hstack(backs), np.concatenate(shares)
        clarity = np.outer(kept, kept) * 2 * n_units * local.length * _NOISE_BETWEEN / max(len(kept), 1)
        owner = np.repeat(np.arange(len(shares)), list(map(len, shares)))
        return back @ (unit.T @ local.between @ unit * np.minimum(clarity, 1) ** 2 * (owner[:, None] != owner)) @ back.T


def groups_of(problem: Problem) -> list[Group]:
    columns = [own for own in own_parameters(problem.rates) if len(own)]
    if is_joint(problem.rates):
        return [Group(problem, columns, 0, 0)]
    widths = np.array([0, *map(len, columns)])
    firsts = zip(columns, np.cumsum(widths), np.cumsum(widths**2), strict=False)
    return [Group(problem, [own], column, entry) for own, column, entry in firsts]
