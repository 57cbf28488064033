"""Fits without a penalty, with their errors. Each outcome is a problem of its own."""

from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.errors import ModelError
from sojourn.hazards.fitting.restarts import other_starts
from sojourn.hazards.objective import Objective, Position
from sojourn.hazards.study import BaseStudy
from sojourn.hazards.varying import joined
from sojourn.optimize.newton import FLAT, Optimum, Point, minimize
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.uncertainty import Uncertainty

MAX_PARAMETERS = 2_000

_CHEAP_HESSIAN = 3e5  # rows x terms
_HELD = np.zeros(1)


class Tied:
    """One outcome's summed loss as a function of its parameters. `labels`, (bins, terms), says which parameter each
    coefficient is, with -1 for a coefficient that is held at 0."""

    def __init__(self, whole: Objective, outcome: int, labels: Ints) -> None:
        self.objective = whole.of_outcome(outcome)
        self.terms = np.flatnonzero((labels >= 0).any(axis=0))
        self.labels, self.size = labels[:, self.terms], int(labels.max(initial=-1)) + 1
        self._places = self.labels % (self.size + 1)  # what is held goes to one spare place at the end
        places = [self._places[part.bins].ravel() for part in self.objective.parts]
        self._cells = joined([(own[:, None] * (self.size + 1) + own).ravel() for own in places])
        self.likeness: Floats | None = None  # of the Hessian, for the first step
        self.is_near = False  # whether the start is so good that secant updates will do
        self._is_cheap = self.objective.size * len(self.terms) < _CHEAP_HESSIAN
        self._latest: tuple[Floats, Position] | None = None

    def coef(self, parameters: Floats) -> Floats:
        return np.concatenate((parameters, _HELD)).take(self.labels)

    def at(self, parameters: Floats) -> Position:
        if self._latest is None or self._latest[0].tobytes() != parameters.tobytes():
            self._latest = None  # frees its arrays first
            self._latest = parameters, self.objective.at(self.coef(parameters)[None], self.terms)
        return self._latest[1]

    def neutral(self) -> Position:
        position = self.objective.neutral(self.terms)
        if position.is_at_zero:
            self._latest = np.zeros(self.size), position
        return position

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        position = self.at(parameters)
        if not isfinite(value := position.value):
            return Point(np.inf, np.zeros(self.size))
        gradient = _added(self._places.ravel(), position.gradient().ravel(), self.size + 1)[:-1]
        if self.likeness is not None:
            likeness, self.likeness = self.likeness, None
            return Point(value, gradient, likeness)
        if self._is_cheap or (curved and not self.is_near):
            return Point(value, gradient, self.information(position), is_exact=True)
        return Point(value, gradient)

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        return basis.T @ self.information(self.at(parameters)) @ basis

    def information(self, position: Position) -> Floats:
        cells = joined([own.ravel() for own in position.informations()])
        return _added(self._cells, cells, (self.size + 1) ** 2).reshape(self.size + 1, -1)[:-1, :-1]


def _added(places: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(places, values, size).astype(float, copy=False)


class OutcomeFit(NamedTuple):
    loss: Tied
    parameters: Floats
    converged: bool
    uncertainty: Uncertainty
    bread: Floats  # the inverse of the information
    lift: Floats  # (parameters, k): what takes scores to the independent errors that are the columns of the root
    is_clustered: bool


def free_labels(study: BaseStudy) -> Ints:
    """A parameter for each term and bin, or one for all the bins of a steady term."""
    is_new = np.tile(~study.steady[:, None], len(study.bins))
    is_new[:, 0] = True
    return np.cumsum(is_new).reshape(is_new.shape).T - 1


def refuse_too_many(size: int) -> None:
    if size > MAX_PARAMETERS:
        raise ModelError(
            f"The model has {size:,} coefficients for an outcome, and {MAX_PARAMETERS:,} can be fitted without a "
            "penalty. Add one, such as Lasso, or use fewer terms or bins."
        )


def fit_outcome(
    study: BaseStudy,
    outcome: int,
    labels: Ints,
    robust: bool,
    start_of: Callable[[BaseStudy, int, Ints], Floats | None],
) -> OutcomeFit:
    refuse_too_many(labels.max(initial=-1) + 1)
    loss, is_additive = Tied(study.whole, outcome, labels), study.criterion.additive
    start = start_of(study, outcome, labels)
    optimum = _least_squares(loss) if is_additive else _maximum_likelihood(study, outcome, labels, loss, start)
    if not optimum.converged:
        optimum = optimum._replace(hessian=np.eye(len(optimum.hessian)))
    uncertainty = Uncertainty.at(optimum)
    lift, bread = uncertainty.root, uncertainty.root @ uncertainty.root.T
    if optimum.converged and (robust or is_additive):
        uncertainty = Uncertainty.at(optimum, loss.at(optimum.parameters).score_products(loss.labels, robust))
        lift = np.asarray(np.linalg.lstsq(uncertainty.root, bread, rcond=1e-7)[0], float).T
    return OutcomeFit(loss, optimum.parameters, optimum.converged, uncertainty, bread, lift, robust)


def _least_squares(loss: Tied) -> Optimum:
    parameters = np.zeros(loss.size)
    coordinates = Coordinates.whitening(information := loss.information(loss.at(parameters)))
    for _ in range(2):  # the second step repairs the rounding of the first
        loss.likeness = information
        point = loss.evaluate(parameters, curved=False)
        parameters = parameters - coordinates.basis @ (coordinates.basis.T @ point.gradient)
    return Optimum(parameters, point.value, np.eye(coordinates.basis.shape[1]), coordinates, True)


def _maximum_likelihood(
    study: BaseStudy, outcome: int, labels: Ints, loss: Tied, start: Floats | None = None
) -> Optimum:
    if start is None and (near := _from_sample(study, outcome, labels, loss)) is not None:
        return minimize(loss, near.parameters, near.coordinates)
    loss.likeness = loss.information(loss.neutral())
    if study.criterion.is_smooth:  # the loss need not be convex, and a concave direction is no void one
        sizes, directions = np.linalg.eigh(loss.likeness)
        if sizes.min(initial=0.0) < -1e-9 * sizes.max(initial=0.0):
            loss.likeness = directions * np.abs(sizes) @ directions.T
    coordinates = Coordinates.whitening(loss.likeness / max(loss.objective.events, 1e-300))
    start = np.zeros(loss.size) if start is None else start
    best = minimize(loss, start, coordinates, most_hessians=10, is_bounded=not study.criterion.is_smooth)
    for coef in other_starts(study, np.append(best.parameters, 0.0)[labels], outcome):
        start = np.zeros(loss.size + 1)
        start[labels] = coef
        other = minimize(loss, start[:-1], coordinates, most_hessians=4, is_bounded=False)
        if other.converged and other.value < best.value - 1e-6:
            best = other
    return best


def _from_sample(study: BaseStudy, outcome: int, labels: Ints, loss: Tied) -> Optimum | None:
    """A sample that determines every parameter gives a start, coordinates and a Hessian at a fraction of the cost."""
    events = loss.objective.events
    if (sample := study.sample(outcome, events / max(loss.size, 1))) is None:
        return None
    rough = _maximum_likelihood(sample, outcome, labels, few := Tied(sample.whole, outcome, labels))
    if not rough.converged or rough.coordinates.void.size or np.linalg.eigvalsh(rough.hessian).min(initial=1) <= FLAT:
        return None
    loss.likeness, loss.is_near = few.information(few.at(rough.parameters)) * events / few.objective.events, True
    return rough
