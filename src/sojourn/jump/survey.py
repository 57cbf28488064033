"""What the whole cohort settles before a fit: cuts, levels and scalings."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Bools, Floats
from sojourn.baselines.kinds import AnyBaseline
from sojourn.baselines.piecewise import Piecewise
from sojourn.engine.partitions import Local, Partitions
from sojourn.errors import DataError, ModelError
from sojourn.jump import evidence
from sojourn.jump.blueprint import Blueprint
from sojourn.jump.description import Description
from sojourn.jump.effects import constrained, lay_effects
from sojourn.jump.graph import BLANK, Graph
from sojourn.jump.outline import Outline
from sojourn.jump.rates import Rates
from sojourn.jump.schedule import read_subjects
from sojourn.jump.visits import Visits
from sojourn.records.design import Design, Sighting, coding_of
from sojourn.records.formula import Variable
from sojourn.records.scales import Typical
from sojourn.records.table import Table

_MOST_JUMPS_A_GAP = 1e8  # a rate that would give more in the mean time between rows counts as infinite
_SAMPLE_ROWS, _SAMPLE_SUBJECTS = 4_000, 200  # that set the covariates' scales


def rates_for(model: Description, outline: Outline, visits: Partitions[Visits], name: str) -> Rates:
    """`name` is the table's."""
    needs = [model._baseline_of(each).needs_events for each in outline.components]
    # The model's baseline is cut by everyone's changes, and a component's own by its own.
    shares_cuts = any(need and not each.baseline for need, each in zip(needs, outline.components, strict=True))
    seen = visits.total(partial(_look, outline.graph, [need or shares_cuts for need in needs]))
    if not seen.gaps:
        raise DataError(
            f"{name}: no subject has two usable rows, so no time is observed. Give a row for each visit, and check "
            f"that {model.subject} names the subject."
        )

    def fixed(baseline: AnyBaseline, changes: Sequence[list[Floats]]) -> AnyBaseline:
        times = np.concatenate([np.empty(0), *(each for own in changes for each in own if baseline.needs_events)])
        return baseline.fixed(times, min(seen.times), max(seen.times))

    shared = fixed(model.baseline or Piecewise(), seen.changes)
    pairs = zip(outline.components, seen.changes, strict=True)
    baselines = [fixed(each.baseline, [own]) if each.baseline else shared for each, own in pairs]
    (follow_up,) = visits.journal.remembered(["follow-up"], lambda: [seen.follow_up])
    share = max(_SAMPLE_ROWS / seen.gaps, _SAMPLE_SUBJECTS / seen.followed)
    log_ceiling = float(np.log(_MOST_JUMPS_A_GAP * seen.gaps / follow_up))
    return _rates(model, outline, visits.viewed(partial(_at_risk, share)), baselines, seen.starts, log_ceiling)


def unfitted_rates(model: Description, data: object) -> tuple[Rates, str]:
    """Rates for parameters that the user will state, and the kind of frame to give back."""
    baselines = [model._baseline_of(each) for each in model.components]
    is_open = any(each.needs_events for each in baselines)
    if is_open or model._learners or any(each.states is None for each in model.components):
        raise ModelError(
            "With no fit, nothing can be left to the data. List all `states`, `parents`, `cuts` and `knots`."
        )
    outline = Outline.of(model, list(model.components))
    visits = read_subjects(1 if data is None else data, outline.graph, model._roles, outline.covariates)
    fixed = [model._baseline_of(each).fixed(np.empty(0), 0, 2) for each in outline.components]
    starts = tuple(evidence.Starts(np.zeros(len(node.states), int), 0) for node in outline.graph.nodes)
    examples = _Rows(visits.table, visits.sources, np.ones(len(visits), bool))
    return _rates(model, outline, Local.of(examples), fixed, starts, 500.0), visits.table.frame_kind


class _Seen(NamedTuple):
    """It adds over partitions."""

    gaps: int  # between a subject's rows
    followed: int  # subjects who have one
    follow_up: float
    times: list[float]  # each partition's first and last
    starts: tuple[evidence.Starts, ...]
    changes: tuple[list[Floats], ...]  # when each component was seen to have changed, if cuts depend on it


class _Rows(NamedTuple):
    """Those whose covariates hold for some time."""

    table: Table
    sources: dict[str, np.ndarray]
    is_sampled: Bools


def _look(graph: Graph, needs_changes: list[bool], visits: Visits) -> _Seen:
    firsts, lasts = visits.time[visits.starts[:-1]], visits.time[visits.starts[1:] - 1]
    changes = tuple([_change_times(visits, i)] if is_needed else [] for i, is_needed in enumerate(needs_changes))
    counts = len(visits) - len(firsts), int(np.count_nonzero(lasts > firsts)), float((lasts - firsts).sum())
    return _Seen(*counts, [float(firsts.min()), float(lasts.max())], evidence.starts(visits, graph), changes)


def _change_times(visits: Visits, component: int) -> Floats:
    cells = visits.codes[component]
    earlier = np.roll(visits.latest(cells != BLANK), 1)
    return visits.time[(cells != BLANK) & (earlier >= 0) & ~visits.is_first & (cells != cells[earlier])]


def _at_risk(share: float, visits: Visits) -> _Rows:
    at_risk = ~np.roll(visits.is_first, -1)
    is_sampled = visits.spread(visits.draws < share) if share < 1 else np.ones(len(visits), bool)
    distinct = {id(rows): rows for rows in visits.sources.values()}  # columns with no empty cell share theirs
    chosen = {key: rows[at_risk] for key, rows in distinct.items()}
    return _Rows(
        visits.table, {column: chosen[id(rows)] for column, rows in visits.sources.items()}, is_sampled[at_risk]
    )


def _sightings(variables: list[Variable], rows: _Rows) -> tuple[list[Sighting], ...]:
    return tuple([Sighting.of(each, rows.table, rows.sources)] if len(rows.is_sampled) else [] for each in variables)


def _marginals(design: Design, rows: _Rows) -> list[tuple[Floats, Floats]]:
    if not len(rows.is_sampled):
        return []
    return [Typical.marginals(design.matrix(rows.table, rows.sources, len(rows.is_sampled)), rows.is_sampled)]


def _rates(
    model: Description,
    outline: Outline,
    rows: Partitions[_Rows],
    baselines: list[AnyBaseline],
    starts: Sequence[evidence.Starts],
    log_ceiling: float,
) -> Rates:
    graph, variables = outline.graph, outline.variables
    sightings = zip(variables, rows.total(partial(_sightings, variables)), strict=True)
    codings = {variable: coding_of(variable, own) for variable, own in sightings}
    design, is_centred, effects = lay_effects(
        outline.terms, graph, codings, [each.level is not None for each in baselines]
    )
    centre, spread = Typical.of(rows.total(partial(_marginals, design)))
    shares = [np.where(node.terminal, 0, start.counts + 0.5) for node, start in zip(graph.nodes, starts, strict=True)]
    blueprint = Blueprint(
        components=outline.components,
        baselines=baselines,
        features=design,
        centre=(centre * is_centred).tolist(),
        spread=spread.tolist(),
        effects=constrained(effects, model.constraints, graph, spread.tolist()),
        initial=[(each / each.sum()).tolist() for each in shares],
        initial_estimated=[start.uncertain > 0 for start in starts],
        log_ceiling=log_ceiling,
        parts=outline.parts,
    )
    return Rates(blueprint)
