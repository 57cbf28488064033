"""The likeliest sequence of true states at each subject's rows."""

from typing import Any

import numpy as np

from sojourn.arrays import Floats, Ints
from sojourn.engine.threads import each
from sojourn.errors import ModelError
from sojourn.jump.cohort import Cohort
from sojourn.jump.questions.exact import ExactAnswers, whole_block
from sojourn.jump.questions.outcomes import Outcomes
from sojourn.jump.questions.subjects import Subjects
from sojourn.jump.questions.timeline import Expected, Query
from sojourn.jump.state import JumpState
from sojourn.records.column import Labels

MAX_VITERBI_STATES = 1_024


def most_likely_states(subjects: Subjects) -> dict[str, Any]:
    """Viterbi's sequence over the rows of each history."""
    state, visits = subjects.state, subjects.visits
    in_history = np.arange(len(visits)) <= visits.spread(subjects.last_rows)
    past = Subjects(subjects.answerer, visits.where(in_history))
    joint = whole_block(state.rates).states
    if len(joint) > MAX_VITERBI_STATES:
        raise ModelError(
            f"The most likely states can be found among {MAX_VITERBI_STATES:,} joint states. Use `posterior`."
        )
    runs = past.cohort.runs(max(1, 2_000_000 // len(joint) ** 2))
    best = joint[np.concatenate(list(each(lambda run: _viterbi(state, past.cohort.run(run), joint), runs)))].T
    visits, rates = past.visits, state.rates
    best = np.array(
        [np.where(states < len(node.states), states, -1) for node, states in zip(rates.graph.nodes, best, strict=True)]
    )
    shown = zip(rates.table_graph.nodes, rates.product.separated(best[0]) if rates.product else best, strict=True)
    columns = {
        visits.roles.subject: visits.table.ids(visits.roles.subject, visits.rows),
        visits.roles.time: visits.time,
    }
    return columns | {node.name: Labels(states, node.states) for node, states in shown}


def _viterbi(state: JumpState, cohort: Cohort, joint: Ints) -> Ints:
    graph, firsts, lengths = state.rates.graph, cohort.starts[:-1], np.diff(cohort.starts)
    outcomes = Outcomes(graph, [list(range(len(graph.nodes)))])

    def last_states(records: Cohort, time: Floats) -> Floats:
        """The log of the joint chance of each record and of each state at `time`."""
        ends = records.time[records.starts[1:] - 1]
        answers = ExactAnswers(state.rates, state.vector, Query(records, ends, time[:, None], False), outcomes)
        expected: Expected = answers.of_run(slice(0, records.n_subjects))(state.vector)
        with np.errstate(divide="ignore"):
            return np.log(expected.states[:, 0]) + expected.loglik[:, None]

    def records_of(rows: Ints) -> Cohort:
        flat = rows.ravel()
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return Cohort(
            starts,
            cohort.time[flat],
            cohort.codes[:, flat],
            cohort.entered[:, flat],
            cohort.features[flat],
            np.ones(len(rows)),
        )

    # Each interval is swept once from each state that its first row allows.
    n_live = len(outcomes) - len(outcomes.deaths)
    allowed = np.ones((len(cohort.time), n_live), bool)
    for node, cells, states in zip(graph.nodes, cohort.codes, joint[:n_live].T, strict=True):
        allowed &= node.allowed[cells][:, states]
    allowed[cohort.starts[1:] - 1] = False
    row, source = np.nonzero(allowed)
    moves = np.full((len(cohort.time), len(joint), len(joint)), -np.inf)
    if len(row):
        intervals = records_of(np.column_stack([row, row + 1]))
        intervals.codes[:, ::2] = 1 + joint[source].T
        moves[row, source] = last_states(intervals, cohort.time[row + 1])

    scores = np.empty((len(cohort.time), len(joint)))
    scores[firsts] = last_states(records_of(firsts[:, None]), cohort.time[firsts])
    for position in range(1, lengths.max()):
        rows = firsts[lengths > position] + position
        scores[rows] = (scores[rows - 1, :, None] + moves[rows - 1]).max(axis=1)
    best = scores.argmax(axis=1)
    for position in range(lengths.max() - 1, 0, -1):
        rows = firsts[lengths > position] + position
        best[rows - 1] = (scores[rows - 1] + moves[rows - 1, :, best[rows]]).argmax(axis=1)
    return best
