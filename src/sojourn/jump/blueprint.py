"""Everything about a model that the data fixes before fitting: states, cuts, levels, scalings. A saved fit holds it."""

import msgspec

from sojourn.arrays import Floats
from sojourn.baselines.kinds import AnyBaseline
from sojourn.jump.component import Component
from sojourn.jump.visits import Visits
from sojourn.records.design import Design

Given = tuple[tuple[int, int], ...]  # (component, state) pairs


class Effect(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One term of a transition's log rate: weight x feature, while every parent in `given` is in its state."""

    transition: int
    term: str
    feature: int  # 0 is the constant 1
    given: Given
    weight: int | None  # its index among the free weights, or None if it is `fixed`
    fixed: float = 0.0


class Blueprint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    components: list[Component]  # with their states and parents
    baselines: list[AnyBaseline]  # of each component, with their cuts, knots or unit
    features: Design  # a feature is (column - centre) / spread
    centre: list[float]
    spread: list[float]
    effects: list[Effect]
    initial: list[list[float]]  # of each component, the share of first rows in each state
    initial_estimated: list[bool]
    log_ceiling: float  # of any rate
    parts: list[Component] = []  # the table's components, where the model is one chain on their product

    def feature_matrix(self, visits: Visits) -> Floats:
        """(rows, features), in Fortran order."""
        matrix = self.features.matrix(visits.table, visits.sources, len(visits))
        matrix -= self.centre
        matrix /= self.spread
        return matrix
