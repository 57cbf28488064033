"""What happened between the visits, given the whole record."""

from typing import Any

import numpy as np

from sojourn.jump.questions.outcomes import Outcomes, transition_labels
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.questions.timeline import Measure
from sojourn.jump.schedule import distinct_times
from sojourn.records.column import Labels


def posterior(subjects: Subjects, times: Any, outcomes: Outcomes, level: float | None) -> dict[str, Any]:
    return _over_record(
        subjects, times, outcomes, outcomes.labels(), "probability", lambda each: each.states[:, 1:], level
    )


def expected_stays(subjects: Subjects, times: Any, outcomes: Outcomes, level: float | None) -> dict[str, Any]:
    return _over_record(
        subjects, times, outcomes, outcomes.labels(), "expected_time", lambda each: each.stays[:, 1:], level
    )


def expected_jumps(subjects: Subjects, times: Any, level: float | None) -> dict[str, Any]:
    graph = subjects.state.rates.graph
    return _over_record(
        subjects,
        times,
        Outcomes(graph, [[]]),
        transition_labels(graph),
        "expected_jumps",
        lambda each: each.jumps[:, 1:],
        level,
    )


def jump_intensities(subjects: Subjects, times: Any, level: float | None) -> dict[str, Any]:
    """The expected jumps in a moment just after each time, over its length. No drawn path would have any."""
    graph, wanted = subjects.state.rates.graph, distinct_times(times)
    moment = min(1e-7 * np.ptp([*wanted, *subjects.cohort.span]), np.diff(wanted).min(initial=np.inf) / 2) or 1e-7
    grid = np.tile(wanted, (len(subjects.ends), 1))
    query = subjects.throughout(np.stack([grid, grid + moment], axis=-1).reshape(len(grid), -1))
    found = subjects.answerer._replace(inference="exact").ask(
        query, Outcomes(graph, [[]]), lambda each: np.diff(each.jumps, axis=1)[:, 1::2] / moment, level
    )
    return subjects.table(
        grid, transition_labels(graph), {"intensity": found}, (grid >= subjects.begins[:, None])[..., None]
    )


def _over_record(
    subjects: Subjects,
    times: Any,
    outcomes: Outcomes,
    labels: dict[str, Labels],
    name: str,
    measure: Measure,
    level: float | None,
) -> dict[str, Any]:
    """At `times`, leaving out those before a subject's first row; or else at the end of each history."""
    grid = subjects.ends[:, None] if times is None else np.tile(distinct_times(times), (len(subjects.ends), 1))
    found = subjects.answerer.ask(subjects.throughout(grid), outcomes, measure, level, name == "probability")
    return subjects.table(grid, labels, {name: found}, (grid >= subjects.begins[:, None])[..., None])
