"""The loss of rows in memory whose last terms are features that move."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import add, slices
from sojourn.hazards.moving.loss import Columns, MovingFitted, MovingLoss
from sojourn.hazards.objective import CELLS_IN_MEMORY, MOST_NEWTON_TERMS, Objective, information
from sojourn.hazards.resident.fits import Fits
from sojourn.hazards.resident.likelihood import Likelihood, Part
from sojourn.hazards.resident.losses import Fitted
from sojourn.hazards.varying import Block
from sojourn.records.features import Features

_ROWS_A_PIECE = 10  # about what a piece costs, in rows with fixed covariates


class MovingLikelihood(Likelihood):
    """Each part has one bin. `terms` are in rising order, so the fixed ones come first."""

    evaluate, gradient = Objective.evaluate, Objective.gradient  # a sweep gives the gradient of every term

    def __init__(self, features: Features, parts: list[Part], shape: tuple[int, int], n: float, clusters: Ints) -> None:
        super().__init__(features, parts, shape, n, clusters)
        self.fixed_width = features.width - loss_of(parts[0]).timeline.dosage.width
        self.size = _ROWS_A_PIECE * sum(loss_of(part).timeline.pieces for part in parts)

    def _position(self, terms: Ints, fits: list[Fitted]) -> "MovingFits":
        return MovingFits(self, terms, fits)

    def of_outcome(self, outcome: int) -> "MovingLikelihood":
        own = super().of_outcome(outcome)
        return MovingLikelihood(self.features, own.parts, own.shape[:2], self.n, self.clusters)

    def over_parts(self, work: Callable[[Part], Any]) -> Any:
        """A large part keeps all the threads busy by itself."""
        is_large = max(len(loss_of(part).timeline.tasks) for part in self.parts) > len(self.parts)
        return map(work, self.parts) if is_large else super().over_parts(work)

    def fitted(self, part: Part, coef: Floats, terms: Ints) -> MovingFitted:
        (bin, rows, _), count = part.blocks[0], self.fixed_count(terms)
        own, moving = coef[part.outcome, bin], np.zeros(self.features.width)
        moving[terms] = own * self.features.factor[terms]
        fixed, at_stops = (self.features.times(own[some], terms[some], rows) for some in _halves(count))
        return loss_of(part).moved(fixed, moving[self.fixed_width :], at_stops)

    def fixed_count(self, terms: Ints) -> int:
        return int(np.searchsorted(terms, self.fixed_width))

    def curvature(self, coef: Floats | None, terms: Ints, diagonal: bool) -> Floats:
        if (
            not diagonal
            and len(terms) <= MOST_NEWTON_TERMS
            and np.prod(self.shape[:2]) * len(terms) ** 2 < CELLS_IN_MEMORY
        ):
            return Objective.curvature(self, coef, terms, False)
        out, moving = np.zeros((*self.shape[:2], len(terms))), slice(self.fixed_count(terms), None)
        for part in self.parts:
            fitted = self._neutral(part, terms) if coef is None else self.fitted(part, coef, terms)
            assert isinstance(fitted, MovingFitted)
            (bin, rows, _), (expected, totals) = part.blocks[0], fitted.shared_out
            sums, squares = (self.features.products(expected, terms, rows, each) for each in (False, True))
            columns, factors = terms[moving] - self.fixed_width, self.features.factor[terms[moving]]
            found = fitted.loss.timeline.products(fitted.shares.effects, fitted.rates, columns, "squares", _last)
            sums[moving], squares[moving] = totals[columns] * factors, add(found)[0] * factors**2
            out[part.outcome, bin] = np.maximum(squares - sums**2 / max(expected.sum(), 1e-300), 1e-9 * squares)
        return out / self.n

    def information(self, part: Part, fitted: Fitted, terms: Ints, blocks: list[Block], floor: float = 0.0) -> Floats:
        assert isinstance(fitted, MovingFitted)
        features, rows, (fixed, moving) = self.features, part.rows, _halves(self.fixed_count(terms))
        factors, gram = features.factor[terms[moving]], np.zeros((len(terms), len(terms)))

        def with_fixed(some: slice, sums: Floats, own: Floats) -> tuple[Floats, Floats]:
            return np.dot(features.block(terms[fixed], rows[some]), sums), own

        timeline, columns = fitted.loss.timeline, terms[moving] - self.fixed_width
        if len(columns):
            mixed, own = add(timeline.products(fitted.shares.effects, fitted.rates, columns, "all", with_fixed))
            gram[fixed, moving], gram[moving, moving] = mixed * factors, own * np.outer(factors, factors)
            gram[moving, fixed] = gram[fixed, moving].T
        gram[fixed, fixed] = features.gram(fitted.shared_out[0], terms[fixed], blocks[0].rows)
        if len(tied := fitted.loss.tied_rows):
            gram -= features.gram(fitted.relief[tied], terms, rows[tied])
        rounding = 1e-12 if features.precision is np.float64 else 1e-5
        return information([gram], self._between_products(part, fitted, terms, blocks), floor, rounding)

    def mapped(
        self, function: Callable[[Floats], Floats], part: Part, block: Block, terms: Ints, kind: type = np.float64
    ) -> Floats:
        """As many columns at a time as memory allows, since each group takes a sweep."""

        def work(own: Ints) -> Floats:
            columns, moving = self.features.block(own, block.rows).view(Columns), own[self.fixed_count(own) :]
            columns.moving, columns.factors = moving - self.fixed_width, self.features.factor[moving]
            return np.asarray(function(columns), kind)

        return np.vstack([work(terms[some]) for some in slices(len(terms), loss_of(part).timeline.columns_at_once)])


class MovingFits(Fits):
    _likelihood: MovingLikelihood

    def gradient(self) -> Floats:
        likelihood, features = self._likelihood, self._likelihood.features
        gradient = np.zeros((*likelihood.shape[:2], len(self.terms)))
        fixed, moving = _halves(likelihood.fixed_count(self.terms))
        fit_of = {id(part): fitted for part, fitted in self._pairs}

        def work(part: Part) -> None:
            fitted, (bin, rows, _), terms = fit_of[id(part)], part.blocks[0], self.terms[moving]
            assert isinstance(fitted, MovingFitted)
            expected = fitted.shared_out[1][terms - likelihood.fixed_width] * features.factor[terms]
            seen = features.products(fitted.relief + part.loss.observed, terms, rows)
            gradient[part.outcome, bin] = np.r_[
                features.products(fitted.slope, self.terms[fixed], rows), expected - seen
            ]

        list(likelihood.over_parts(work))
        return gradient


def loss_of(part: Part) -> MovingLoss:
    assert isinstance(part.loss, MovingLoss)
    return part.loss


def _halves(count: int) -> tuple[slice, slice]:
    return slice(0, count), slice(count, None)


def _last(rows: slice, sums: Floats, gram: Floats) -> Floats:
    return gram
