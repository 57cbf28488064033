"""A model's components, graph and terms, before it has met the rows."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sojourn.errors import ModelError
from sojourn.jump.codes import with_states
from sojourn.jump.component import Component
from sojourn.jump.description import Description
from sojourn.jump.effects import covariate_variables, transition_terms
from sojourn.jump.exact.blocks import refuse_large, split
from sojourn.jump.graph import Graph, check_names
from sojourn.jump.product import Product
from sojourn.jump.rates import MAX_PARAMETERS
from sojourn.records.formula import Term, Variable, columns_of
from sojourn.records.large.partitioning import Partitioned
from sojourn.records.large.portions import Excerpt
from sojourn.records.table import Table

_MOST_SPELLINGS = 10_000


class Outline(NamedTuple):
    components: list[Component]
    graph: Graph
    terms: list[list[Term]]
    parts: list[Component]

    @classmethod
    def of(cls, model: Description, components: list[Component]) -> "Outline":
        parts = components if model.chain else []
        if model.chain:
            components = [Product(parts).component(model.chain == "simultaneous jumps")]
        graph = Graph(components)
        if (count := len(graph.transitions)) > MAX_PARAMETERS:
            raise ModelError(
                f"The model has {count:,} transitions, and may have {MAX_PARAMETERS:,} parameters. "
                "List the `transitions` that can happen."
            )
        return cls(components, graph, transition_terms(components, graph, model.covariates), parts)

    @classmethod
    def in_data(cls, model: Description, data: Partitioned) -> "Outline":
        """With the states that the data has. Parents to be learned start as all the other components."""
        names = [each.name for each in model.components]
        others = {name: [other for other in names if other != name] for name in model._learners}
        components = [replace(each, parents=others.get(each.name, each.parents)) for each in model.components]
        check_names(components)
        data.sample.require(model._columns)
        unlisted = [each.name for each in components if each.states is None and not each.thresholds]
        excerpts = data.tables.total(partial(_distinct_cells, unlisted)) if unlisted else ()
        tables = {name: Excerpt.joined(own).table for name, own in zip(unlisted, excerpts, strict=True)}
        outline = cls.of(model, [with_states(each, tables.get(each.name, data.sample)) for each in components])
        if model.inference == "exact":  # at best, the rows give the path of every component that is fully timed
            graph = outline.graph
            for members in split(graph, [i for i, node in enumerate(graph.nodes) if node.fully_timed]):
                refuse_large(graph, members.hidden)
        return outline

    @property
    def variables(self) -> list[Variable]:
        return covariate_variables(self.terms, self.graph)

    @property
    def covariates(self) -> list[str]:
        return columns_of([(each,) for each in self.variables])


def _distinct_cells(columns: list[str], table: Table) -> tuple[list[Excerpt], ...]:
    return tuple([Excerpt.of_distinct(table, [name], np.arange(len(table)), _MOST_SPELLINGS)] for name in columns)
