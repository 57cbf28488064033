"""The feature map: from formulas, parents and constraints to each transition's effects."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sojourn.errors import ModelError, suggestion
from sojourn.jump.blueprint import Effect
from sojourn.jump.component import Component
from sojourn.jump.constraints import Fixed, Shared
from sojourn.jump.graph import Graph
from sojourn.optimize.penalties import stem_of
from sojourn.records.design import Coding, Design, design_of, variables_of
from sojourn.records.formula import Formula, Term, Variable, parse_formula, uses_rest

MAX_EFFECTS = 50_000


def transition_terms(components: Sequence[Component], graph: Graph, shared_formula: Formula) -> list[list[Term]]:
    """Each transition's terms: its formula's, and each parent's own."""
    names = {node.name for node in graph.nodes}
    own_formulas = {
        k: formula
        for component in components
        for pair, formula in (component.formulas or {}).items()
        for k in graph.named(f"{component.name}: {pair}")
    }
    found = []
    for k, transition in enumerate(graph.transitions):
        component = components[transition.node]
        formula = own_formulas.get(k, shared_formula if component.covariates is None else component.covariates)
        if uses_rest(formula):
            raise ModelError('JumpProcess does not take "." in a formula. Name the covariates.')
        parents = [graph.nodes[parent].name for parent in graph.nodes[transition.node].parents]
        terms = parse_formula(formula or None)
        for variable in (variable for term in terms for variable in term):
            for column in names.intersection(variable.expression.columns):
                if variable.computed or column not in parents:
                    raise ModelError(
                        f'The formula of "{component.name}" uses "{variable.text}", but {column} is a component. '
                        "A formula can name a component only as it is, and only if it is among the `parents`."
                    )
        found.append(sorted(dict.fromkeys(terms + [(Variable(parent),) for parent in parents]), key=len))
    return found


def covariate_variables(terms: list[list[Term]], graph: Graph) -> list[Variable]:
    """Those that are read from the table."""
    names = {node.name for node in graph.nodes}
    return [each for each in variables_of(term for own in terms for term in own) if each.text not in names]


def lay_effects(
    terms: list[list[Term]], graph: Graph, covariates: Mapping[Variable, Coding], has_level: list[bool]
) -> tuple[Design, list[bool], list[Effect]]:
    """Split each column of each transition's design into a feature of the row and conditions on parents.

    Also say which features may be centred. `has_level` marks the baselines that can be scaled.
    """
    nodes = {node.name: index for index, node in enumerate(graph.nodes)}
    levels = {node.name: [node.states[state] for state in node.live] for node in graph.nodes}
    # A parent with one live state cannot differ while anything is at risk.
    unchanging = {name for name, live in levels.items() if len(live) == 1}
    parents = (each for each in variables_of(term for own in terms for term in own) if each.text in levels)
    known = {each: Coding(each, tuple(levels[each.text])) for each in parents} | dict(covariates)
    designs: dict[tuple[Term, ...], Design] = {}
    codings: dict[Coding, int] = {}
    features: dict[tuple[tuple[tuple[int, int], ...], bool], int] = {((), False): 0}  # by (parts, is centred)
    effects: list[Effect] = []
    for k, transition in enumerate(graph.transitions):
        formula = tuple(term for term in terms[k] if not any(each.text in unchanging for each in term))
        if formula not in designs:
            designs[formula] = design_of(formula, known)
        design = designs[formula]
        if len(effects) + len(design.columns) > MAX_EFFECTS:
            raise ModelError(
                f"The transitions have more than {MAX_EFFECTS:,} terms between them, shared and fixed ones included. "
                "List the `transitions` that can happen, or use fewer terms."
            )
        for name, column in zip(design.names, design.columns, strict=True):
            given, parts = [], []
            for index, part in column:
                coding = design.codings[index]
                if (node := nodes.get(coding.variable.text)) is not None:
                    given.append((node, graph.nodes[node].live[part]))
                else:
                    parts.append((codings.setdefault(coding, len(codings)), part))
            # Centring moves a constant into the baseline, which is possible only if the term always applies.
            is_centred = bool(parts) and not given and has_level[transition.node]
            feature = features.setdefault((tuple(parts), is_centred), len(features))
            effects.append(Effect(k, name, feature, tuple(given), len(effects)))
    design = Design(list(codings), [list(parts) for parts, _ in features])
    return design, [is_centred for _, is_centred in features], effects


def constrained(
    effects: list[Effect], constraints: Sequence[Fixed | Shared], graph: Graph, spread: list[float]
) -> list[Effect]:
    keys: dict[int, object] = {}  # equal for effects that share a weight
    fixed: dict[int, float] = {}
    for number, constraint in enumerate(constraints):
        kind, titles = type(constraint).__name__, constraint.transitions
        chosen = {k for title in titles for k in graph.named(title)} if titles else set(range(len(graph.transitions)))
        found = [
            i
            for i, each in enumerate(effects)
            if each.transition in chosen and constraint.term in (each.term, stem_of(each.term))
        ]
        if not found or (titles and chosen - {effects[i].transition for i in found}):
            terms = dict.fromkeys(each.term for each in effects if each.transition in chosen)
            raise ModelError(
                f'{kind} names "{constraint.term}", which is not a term of each transition that it lists. '
                + suggestion(constraint.term, terms, "terms")
            )
        for i in found:
            if i in keys or i in fixed:
                raise ModelError(
                    f'"{graph.titles[effects[i].transition]}" has two constraints on "{effects[i].term}". Keep one.'
                )
            if isinstance(constraint, Fixed):
                fixed[i] = constraint.value * spread[effects[i].feature]
            else:
                keys[i] = (number, effects[i].term)
    weights: dict[object, int] = {}
    return [
        replace(effect, weight=None, fixed=fixed[i])
        if i in fixed
        else replace(effect, weight=weights.setdefault(keys.get(i, i), len(weights)))
        for i, effect in enumerate(effects)
    ]
