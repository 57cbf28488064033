"""The loss of rows in memory, at one point."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from sojourn.arrays import Floats, Ints, ones
from sojourn.engine.threads import slices
from sojourn.hazards.objective import CELLS_IN_MEMORY, Directions, Position, firsts_of, run_sums
from sojourn.hazards.resident.losses import AalenFitted, Fitted
from sojourn.hazards.resident.stretches import in_stretches, suits_stretches
from sojourn.hazards.slots.profiles import Profile, Risks, Sums
from sojourn.hazards.slots.running import add_by_group
from sojourn.hazards.varying import joined
from sojourn.records.products import gram

if TYPE_CHECKING:
    from sojourn.hazards.resident.likelihood import Likelihood, Part


class Fits(Position):
    """The `Fitted` of each part."""

    def __init__(self, likelihood: "Likelihood", terms: Ints, fits: list[Fitted]) -> None:
        self.terms, self._likelihood, self._fits = terms, likelihood, fits
        self._pairs = list(zip(likelihood.parts, fits, strict=True))
        self._scores: Floats | None = None
        self._clusters: dict[int, tuple[Ints, Ints]] = {}  # by part: its rows' places, and their clusters

    @property
    def value(self) -> float:
        return sum(fitted.value for fitted in self._fits)

    @property
    def profiles(self) -> list[Profile]:
        return [fitted.profile for fitted in self._fits]

    def gradient(self) -> Floats:
        gradient = np.zeros((*self._likelihood.shape[:2], len(self.terms)))
        for part, fitted in self._pairs:
            self._likelihood.fill_gradient(gradient, part, fitted.slope, self.terms)
        return gradient

    def informations(self, floor: float = 0.0) -> list[Floats]:
        likelihood, fit_of = self._likelihood, {id(part): fitted for part, fitted in self._pairs}
        return list(
            likelihood.over_parts(
                lambda part: likelihood.information(part, fit_of[id(part)], self.terms, part.blocks, floor)
            )
        )

    def drifts(self, part: int, ends: Ints | None = None) -> Floats:
        own, fitted = self._pairs[part]
        features, rows = self._likelihood.features, own.blocks[0].rows
        if ends is None or not suits_stretches(fitted, features, rows):
            return self._by_column(own, lambda columns: run_sums(fitted.drift(columns), ends))
        firsts = firsts_of(ends)

        def pooled(profile: Risks, sums: Sums, some: slice) -> Floats:
            return np.add.reduceat(profile.drift(sums), firsts[some] - firsts[some.start], axis=1)

        return np.hstack(list(in_stretches(pooled, fitted, features, self.terms, rows, ends)))

    def crosses(self, part: int, ends: Ints | None = None) -> Floats:
        own, fitted = self._pairs[part]
        assert isinstance(fitted, AalenFitted)
        return self._by_column(own, lambda columns: run_sums(fitted.cross(columns), ends))

    def score_products(self, labels: Ints, clustered: bool) -> Floats:
        if clustered:
            return gram(self._cluster_scores(labels))
        products = np.zeros((labels.max(initial=-1) + 1,) * 2)
        for part, fitted in self._pairs:
            scores = np.zeros((len(products) + 1, len(part.loss.event_rows)))
            self._add_scores(scores, labels, part, partial(part.loss.contrasts, fitted))
            products += gram(scores[:-1], part.loss.event_weights)
        return products

    def move_products(self, directions: Sequence[Directions | None], labels: Ints) -> Floats:
        moves = [
            self._by_cluster(part, part.loss.surplus(fitted, fitted.profile.moves(own(slice(None)))))
            for (part, fitted), own in zip(self._pairs, directions, strict=False)
            if own is not None
        ]
        scores = np.vstack([*moves, self._cluster_scores(labels)])
        return gram(scores)

    def contrast_squares(self) -> Floats:
        out = np.zeros((*self._likelihood.shape[:2], len(self.terms)))
        for part, fitted in self._pairs:
            groups = slices(len(self.terms), max(1, CELLS_IN_MEMORY // 10 // max(len(part.loss.event_rows), 1)))
            for block, some in product(part.blocks, groups):
                contrasts = self._likelihood.mapped(partial(part.loss.contrasts, fitted), part, block, self.terms[some])
                out[part.outcome, block.bin, some] = contrasts**2 @ part.loss.event_weights
        return out

    @cached_property
    def _n_clusters(self) -> int:
        return int(self._likelihood.clusters.max()) + 1

    def _cluster_scores(self, labels: Ints) -> Floats:
        if self._scores is None:
            self._scores = np.zeros((labels.max(initial=-1) + 2, self._n_clusters))
            for part, fitted in self._pairs:
                self._add_scores(self._scores, labels, part, partial(self._summed_scores, part, fitted))
        return self._scores[:-1]

    def _summed_scores(self, part: "Part", fitted: Fitted, columns: Floats) -> Floats:
        return self._by_cluster(part, part.loss.scores(fitted, columns))

    def _by_cluster(self, part: "Part", values: Floats) -> Floats:
        if id(part) not in self._clusters:
            self._clusters[id(part)] = np.arange(part.loss.length), self._likelihood.clusters[part.rows]
        (rows, clusters), sums = self._clusters[id(part)], np.zeros((len(values), self._n_clusters))
        add_by_group(np.ascontiguousarray(values), rows, ones(len(rows))[0], clusters, sums)
        return sums

    def _add_scores(self, out: Floats, labels: Ints, part: "Part", function: Callable[[Floats], Floats]) -> None:
        labels = labels if labels.ndim == 2 else labels[part.outcome]
        for block in part.blocks:
            scores = self._likelihood.mapped(function, part, block, self.terms)
            for label, own in zip(labels[block.bin], scores, strict=True):
                out[label] += own

    def _by_column(self, part: "Part", linear: Callable[[Floats], Floats]) -> Floats:
        return joined([self._likelihood.mapped(linear, part, block, self.terms) for block in part.blocks])
