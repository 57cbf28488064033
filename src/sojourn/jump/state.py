"""What a fitted jump process keeps, and saves."""

from functools import cached_property

import msgspec
import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.blueprint import Blueprint
from sojourn.jump.estimates import Solution
from sojourn.jump.rates import Rates
from sojourn.optimize.uncertainty import Uncertainty


class JumpState(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """`parameters` are laid out as `Rates` says. The last three fields are the columns of an `Uncertainty`."""

    blueprint: Blueprint
    parameters: list[float]
    root: list[list[float]] = []  # empty if the fit has no errors
    flat: list[list[float]] = []
    void: list[list[float]] = []

    @classmethod
    def of(cls, rates: Rates, solution: Solution, errors: bool) -> "JumpState":
        root, flat, void = (part.T.tolist() for part in solution.uncertainty) if solution.uncertainty else ([], [], [])
        return cls(rates.blueprint, solution.parameters.tolist(), root if errors else [], flat, void)

    @cached_property
    def rates(self) -> Rates:
        return Rates(self.blueprint)

    @cached_property
    def vector(self) -> Floats:
        return np.array(self.parameters)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(*(np.reshape(part, (-1, self.rates.size)).T for part in (self.root, self.flat, self.void)))

    @cached_property
    def certain(self) -> "JumpState":
        """The same parameters, with no doubt about them."""
        certain = JumpState(self.blueprint, self.parameters)
        certain.__dict__["rates"] = self.rates
        return certain

    def is_sound(self) -> bool:
        """Whether the parts of a saved fit belong together: kernels trust their indices."""
        blueprint, rates = self.blueprint, self.rates
        nodes, design = rates.graph.nodes, blueprint.features
        return (
            all(len(vector) == rates.size for vector in (self.parameters, *self.root, *self.flat, *self.void))
            and design.is_sound()
            and len(blueprint.centre) == len(blueprint.spread) == len(design.columns) > 0
            and min(blueprint.spread) > 0
            and not design.columns[0]
            and not any(each.needs_events for each in blueprint.baselines)
            and len(blueprint.baselines) == len(nodes)
            and [len(shares) for shares in blueprint.initial] == [len(node.states) for node in nodes]
            and all(
                effect.transition >= 0
                and 0 <= effect.feature < len(design.columns)
                and (effect.weight is None or rates.first_weight <= rates.index_of(effect) < rates.first_emission)
                and all(
                    node in nodes[rates.graph.transitions[effect.transition].node].parents and state in nodes[node].live
                    for node, state in effect.given
                )
                for effect in blueprint.effects
            )
        )
