"""Fits without a penalty, with their errors. Each outcome is a problem of its own."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.errors import ModelError
from sojourn.hazards.grids import add_by_group
from sojourn.hazards.likelihood import Likelihood, Part
from sojourn.hazards.losses import Fitted
from sojourn.hazards.study import Study
from sojourn.optimize.newton import FLAT, Optimum, Point, minimize
from sojourn.optimize.scaling import Coordinates
from sojourn.optimize.uncertainty import Uncertainty

MAX_PARAMETERS = 2_000

_CHEAP_HESSIAN = 3e5  # rows x terms
_SAMPLE_ROWS = 20_000


class Tied:
    """One outcome's summed loss as a function of its parameters. `labels`, (bins, terms), says which parameter each
    coefficient is, with -1 for a coefficient that is held at 0."""

    def __init__(self, whole: Likelihood, outcome: int, labels: Ints) -> None:
        parts = [part._replace(outcome=0) for part in whole.parts if part.outcome == outcome]
        self.likelihood = Likelihood(whole.features, parts, 1, whole.shape[1], 1.0)
        self.terms = np.flatnonzero((labels >= 0).any(axis=0))
        self.labels, self.size = labels[:, self.terms], int(labels.max(initial=-1)) + 1
        self.likeness: Floats | None = None  # of the Hessian, for the first step
        self.is_near = False  # whether the start is so good that secant updates will do
        self._is_cheap = self.likelihood.size * len(self.terms) < _CHEAP_HESSIAN
        self._latest: tuple[Floats, list[Fitted]] | None = None

    def coef(self, parameters: Floats) -> Floats:
        return np.append(parameters, 0.0)[self.labels]

    def fits(self, parameters: Floats) -> list[Fitted]:
        if self._latest is None or not np.array_equal(self._latest[0], parameters):
            fit = partial(self.likelihood.fitted, coef=self.coef(parameters)[None], terms=self.terms)
            self._latest = parameters, list(self.likelihood.over_parts(fit))
        return self._latest[1]

    def evaluate(self, parameters: Floats, curved: bool) -> Point:
        fits, gradient = self.fits(parameters), np.zeros(self.size + 1)
        for part, fitted in zip(self.likelihood.parts, fits, strict=True):
            for block in part.blocks:
                sums = self.likelihood.features.products(fitted.slope[block.within], self.terms, block.rows)
                np.add.at(gradient, self.labels[block.bin], sums)
        value = sum(fitted.value for fitted in fits)
        if not np.isfinite(value):
            return Point(np.inf, gradient[:-1])
        if self.likeness is not None:
            likeness, self.likeness = self.likeness, None
            return Point(value, gradient[:-1], likeness)
        if self._is_cheap or (curved and not self.is_near):
            return Point(value, gradient[:-1], self.information(fits), is_exact=True)
        return Point(value, gradient[:-1])

    def hessian(self, parameters: Floats, basis: Floats) -> Floats:
        return basis.T @ self.information(self.fits(parameters)) @ basis

    def information(self, fits: list[Fitted]) -> Floats:
        hessian = np.zeros((self.size + 1, self.size + 1))
        fit_of = dict(zip(map(id, self.likelihood.parts), fits, strict=True))

        def work(part: Part) -> tuple[Ints, Floats]:
            return self.labels_of(part), self.likelihood.information(part, fit_of[id(part)], self.terms, part.blocks)

        for labels, own in self.likelihood.over_parts(work):
            np.add.at(hessian, np.ix_(labels, labels), own)
        return hessian[:-1, :-1]

    def labels_of(self, part: Part) -> Ints:
        return self.labels[[block.bin for block in part.blocks]].ravel()

    def scores(self, parameters: Floats, clusters: Ints | None) -> Floats:
        """(parameters, units): each cluster's score or, with no clusters, each event's."""
        sums = [np.zeros((self.size + 1, 0 if clusters is None else clusters.max() + 1))]
        for part, fitted in zip(self.likelihood.parts, self.fits(parameters), strict=True):
            loss = part.loss
            if clusters is None:
                sums.append(np.zeros((self.size + 1, len(loss.event_rows))))
                function, factors = partial(loss.contrasts, fitted), np.sqrt(loss.event_weights)
            else:
                function, factors = partial(_cluster_scores, part, fitted, clusters[part.rows], sums[0].shape[1]), None
            for block in part.blocks:
                scores = self.likelihood.mapped(function, part, block, self.terms)
                for label, own in zip(self.labels[block.bin], scores, strict=True):
                    sums[-1][label] += own if factors is None else own * factors
        return (sums[0] if len(sums) == 1 else np.hstack(sums))[:-1]


class OutcomeFit(NamedTuple):
    loss: Tied
    parameters: Floats
    value: float
    converged: bool
    uncertainty: Uncertainty
    bread: Floats  # the inverse of the information
    cluster_scores: Floats | None


def free_labels(study: Study) -> Ints:
    """A parameter for each term and bin, or one for all the bins of a steady term."""
    is_new = np.tile(~study.steady[:, None], len(study.bins))
    is_new[:, 0] = True
    return np.cumsum(is_new).reshape(is_new.shape).T - 1


def fit_outcome(study: Study, outcome: int, labels: Ints, robust: bool) -> OutcomeFit:
    if (size := labels.max(initial=-1) + 1) > MAX_PARAMETERS:
        raise ModelError(
            f"The model has {size:,} coefficients for an outcome, and {MAX_PARAMETERS:,} can be fitted without a "
            "penalty. Add one, such as Lasso, or use fewer terms or bins."
        )
    loss = Tied(study.whole, outcome, labels)
    optimum = _least_squares(loss) if study.whole.is_additive else _maximum_likelihood(study, outcome, labels, loss)
    if not optimum.converged:
        optimum = optimum._replace(hessian=np.eye(len(optimum.hessian)))
    plain = Uncertainty.at(optimum)
    uncertainty, scores = plain, None
    if optimum.converged and (robust or study.whole.is_additive):
        scores = loss.scores(optimum.parameters, study.spells.cluster if robust else None)
        uncertainty = Uncertainty.at(optimum, scores @ scores.T)
    bread = plain.root @ plain.root.T
    return OutcomeFit(
        loss, optimum.parameters, optimum.value, optimum.converged, uncertainty, bread, scores if robust else None
    )


def _least_squares(loss: Tied) -> Optimum:
    parameters = np.zeros(loss.size)
    coordinates = Coordinates.whitening(information := loss.information(loss.fits(parameters)))
    for _ in range(2):  # the second step repairs the rounding of the first
        loss.likeness = information
        point = loss.evaluate(parameters, curved=False)
        parameters = parameters - coordinates.basis @ (coordinates.basis.T @ point.gradient)
    return Optimum(parameters, point.value, np.eye(coordinates.basis.shape[1]), coordinates, True)


def _maximum_likelihood(study: Study, outcome: int, labels: Ints, loss: Tied) -> Optimum:
    events, rows = loss.likelihood.events, len(study.spells)
    stride = int(min(rows / _SAMPLE_ROWS, events / (200 * max(loss.size, 1)), 25))
    if stride >= 4:
        # A sample that determines every parameter gives a start, coordinates and a Hessian at a fraction of the cost.
        sample = study.thinned(stride)
        rough = _maximum_likelihood(sample, outcome, labels, few := Tied(sample.whole, outcome, labels))
        if (
            rough.converged
            and not rough.coordinates.void.size
            and np.linalg.eigvalsh(rough.hessian).min(initial=1) > FLAT
        ):
            loss.likeness = few.information(few.fits(rough.parameters)) * events / few.likelihood.events
            loss.is_near = True
            return minimize(loss, rough.parameters, rough.coordinates)
    neutral = [loss.likelihood.neutral(part, loss.terms) for part in loss.likelihood.parts]
    loss.likeness = loss.information(neutral)
    coordinates = Coordinates.whitening(loss.likeness / max(events, 1e-300))
    return minimize(loss, np.zeros(loss.size), coordinates, most_hessians=10)


def _cluster_scores(part: Part, fitted: Fitted, clusters: Ints, count: int, columns: Floats) -> Floats:
    return cluster_sums(part.loss.scores(fitted, columns), clusters, count)


def cluster_sums(values: Floats, clusters: Ints, count: int) -> Floats:
    sums = np.zeros((len(values), count))
    add_by_group(values, np.arange(len(clusters)), np.ones(len(clusters)), clusters, sums)
    return sums
