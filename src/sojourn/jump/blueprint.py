"""Everything about a model that the data fixes before fitting: states, cuts, levels, scalings. A saved fit holds it."""

from collections.abc import Sequence

import msgspec

from sojourn.arrays import Bools, Floats
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import ModelError
from sojourn.jump.component import Component
from sojourn.jump.graph import Graph
from sojourn.jump.visits import Visits
from sojourn.optimize.scaling import Typical
from sojourn.records.design import Coding, Design, learn_design
from sojourn.records.formula import Formula, Term, Variable, parse_formula, uses_rest


class Effect(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One term of a transition's log rate: weight x feature, while every parent in `given` is in its state."""

    transition: int
    term: str
    feature: int  # 0 is the constant 1
    given: tuple[tuple[int, int], ...]  # (component, state)
    weight: int  # index among the free weights


class Blueprint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    components: list[Component]  # with their states
    baselines: list[Piecewise]  # of each component, with their cuts
    features: Design  # a feature is (column - centre) / spread
    centre: list[float]
    spread: list[float]
    effects: list[Effect]
    initial: list[list[float]]  # of each component, the share of first rows in each state
    initial_estimated: list[bool]
    log_ceiling: float  # of any rate

    def feature_matrix(self, visits: Visits) -> Floats:
        """(rows, features), in Fortran order."""
        matrix = self.features.matrix(visits.table, visits.sources, len(visits))
        matrix -= self.centre
        matrix /= self.spread
        return matrix


def transition_terms(components: Sequence[Component], graph: Graph, shared_formula: Formula) -> list[list[Term]]:
    """Each transition's terms: its formula's, and each parent's own."""
    names = {node.name for node in graph.nodes}
    found = []
    for transition in graph.transitions:
        component = components[transition.node]
        formula = shared_formula if component.covariates is None else component.covariates
        if uses_rest(formula):
            raise ModelError('JumpProcess does not take "." in a formula. Name the covariates.')
        parents = [graph.nodes[parent].name for parent in graph.nodes[transition.node].parents]
        terms = parse_formula(formula)
        for variable in (variable for term in terms for variable in term):
            for column in names.intersection(variable.expression.columns):
                if variable.computed or column not in parents:
                    raise ModelError(
                        f'The formula of "{component.name}" uses "{variable.text}", but {column} is a component. '
                        "A formula can name a component only as it is, and only if it is among the `parents`."
                    )
        terms = sorted(dict.fromkeys(terms + [(Variable(parent),) for parent in parents]), key=len)
        found.append(terms)
    return found


def covariate_columns(terms: list[list[Term]], graph: Graph) -> list[str]:
    names = {node.name for node in graph.nodes}
    columns = (name for formula in terms for term in formula for each in term for name in each.expression.columns)
    return [column for column in dict.fromkeys(columns) if column not in names]


def lay_effects(
    terms: list[list[Term]], graph: Graph, visits: Visits, at_risk: Bools
) -> tuple[Design, Typical, list[Effect]]:
    """Split each column of each transition's design into a feature of the row and conditions on parents.

    `at_risk` marks the rows whose covariates hold for some time.
    """
    nodes = {node.name: index for index, node in enumerate(graph.nodes)}
    levels = {node.name: [node.states[state] for state in node.live] for node in graph.nodes}
    sources = {column: rows[at_risk] for column, rows in visits.sources.items()}
    designs: dict[tuple[Term, ...], Design] = {}
    codings: dict[Coding, int] = {}
    features: dict[tuple[tuple[tuple[int, int], ...], bool], int] = {((), False): 0}  # by (parts, is centred)
    effects: list[Effect] = []
    for transition, formula in enumerate(map(tuple, terms)):
        # A parent with one live state cannot differ while anything is at risk.
        formula = tuple(term for term in formula if all(len(levels.get(each.text, "..")) > 1 for each in term))
        if formula not in designs:
            designs[formula] = learn_design(formula, visits.table, sources, levels)
        design = designs[formula]
        for name, column in zip(design.names, design.columns, strict=True):
            given, parts = [], []
            for index, part in column:
                coding = design.codings[index]
                if (node := nodes.get(coding.variable.text)) is not None:
                    given.append((node, graph.nodes[node].live[part]))
                else:
                    parts.append((codings.setdefault(coding, len(codings)), part))
            # Centring moves a constant into the baseline, which is possible only if the term always applies.
            feature = features.setdefault((tuple(parts), bool(parts) and not given), len(features))
            effects.append(Effect(transition, name, feature, tuple(given), len(effects)))
    design = Design(list(codings), [list(parts) for parts, _ in features])
    typical = Typical.of(design.matrix(visits.table, sources, int(at_risk.sum())))
    return design, typical._replace(centre=typical.centre * [centred for _, centred in features]), effects
