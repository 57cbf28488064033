"""A jump process for a table of visits."""

import re
from itertools import compress, permutations

import numpy as np

from sojourn.drafts.courses import Course
from sojourn.drafts.covariates import EVENTS_A_TERM, Candidates
from sojourn.drafts.page import Page
from sojourn.drafts.roles import Guess
from sojourn.drafts.survey import Field, Survey
from sojourn.errors import DataError, listed

_MOST_STATES = 8
_MOST_COMPONENTS = 3
_MOST_TERMS = 4


def write_visits(page: Page, survey: Survey, guess: Guess) -> None:
    assert guess.subject is not None
    changing = [each for each in survey.fields if each.name not in guess.names and each.varies_within(guess.owners)]
    courses = _courses(guess, [each for each in changing if each.kind != "date" and not each.suggests("row")])
    names = [each.field.name for each in courses]
    page.set("model", "JumpProcess", "columns of states that jump between visits")
    page.set("subject", guess.subject.name)
    is_dated = guess.time.kind == "date"
    page.set("time", guess.time.name, "years from each first row" if is_dated else "rates are per unit of this column")
    page.offer("baseline", {"kind": "Piecewise", "pieces": 3}, "rates that change with time")

    budgets = [each.fewest_events // EVENTS_A_TERM for each in courses]
    parents = [_parents(each, courses, budget) for each, budget in zip(courses, budgets, strict=True)]
    spare = min(budget - _terms(own) for budget, own in zip(budgets, parents, strict=True))
    candidates = Candidates(survey, guess.names + names)
    changes = {each.name for each in changing}
    candidates.leave_out([each for each in candidates.fields if each.name in changes], "changes between visits")
    candidates.narrow([rows for each in courses for rows in each.events], min(spare, _MOST_TERMS))
    page.gap()
    candidates.write(page)
    if ends := [each.name for each in survey.ranked("event") if each.name not in changes and each.distinct > 1]:
        page.comment(
            f"CHECK: {listed(ends)} may say how follow-up ended, which this model ignores. To model deaths, give each "
            "subject a last row at the end of follow-up, and a component with a terminal state."
        )
    for course, own in zip(courses, parents, strict=True):
        _write_component(
            page, course, [each.field.name for each in own], [each for each in names if each != course.field.name]
        )


def _courses(guess: Guess, changing: list[Field]) -> list[Course]:
    order = np.lexsort((guess.time.values, guess.owners))
    order = order[(guess.owners[order] >= 0) & guess.time.filled[order]]
    discrete = [each for each in changing if each.distinct <= _MOST_STATES and not each.suggests("visit")]
    discrete = [each for each in discrete if each.suggests("state")] or discrete
    courses = [Course.of(each, guess, order) for each in discrete]
    if not courses:
        measured = [
            each for each in changing if each.kind == "number" and not each.suggests("time") + each.suggests("usual")
        ]
        courses = [Course.of(each, guess, order, float(f"{np.nanmedian(each.values):.3g}")) for each in measured[:2]]
    # Deaths stop everything else, so they come first; then the columns whose rarest jump is seen most often.
    courses = sorted(
        (each for each in courses if each.events), key=lambda each: (not each.terminal.any(), -each.fewest_events)
    )
    if not courses:
        raise DataError(
            f"{guess.time.table.name} seems to hold visits, but no column of states changes between them. If each row "
            "is a stretch of follow-up, name its columns with --time and --event."
        )
    return [courses[0], *(each for each in courses[1:] if not each.terminal.any())][:_MOST_COMPONENTS]


def _parents(child: Course, courses: list[Course], budget: int) -> list[Course]:
    parents: list[Course] = []
    for each in courses:
        if each is not child and 0 < _terms([each]) <= budget - _terms(parents):
            parents.append(each)
    return parents


def _terms(parents: list[Course]) -> int:
    return sum(int((~each.terminal).sum()) - 1 for each in parents)


def _write_component(page: Page, course: Course, parents: list[str], others: list[str]) -> None:
    states = [int(state) if re.fullmatch(r"0|-?[1-9]\d{0,8}", state) else state for state in course.states]
    page.gap("[[components]]")
    page.set("name", course.field.name)
    page.set("states", states, "the first is the reference" * bool(others))
    if course.threshold is not None:
        page.set("thresholds", [course.threshold], "CHECK: this is only the median; put a limit that means something")
    if parents or others:
        (page.set if parents else page.offer)("parents", parents or others, "their states change this one's rates")
    possible = [pair for pair in permutations(range(len(states)), 2) if not course.terminal[pair[0]]]
    if course.jumps.sum() < len(possible):
        pairs = [[states[source], states[target]] for source, target in np.argwhere(course.jumps)]
        page.set("transitions", pairs, "CHECK: the direct jumps that explain the changes in the table")
    if terminal := list(compress(states, course.terminal)):
        page.set("terminal", terminal, "no row follows it")
        page.set("exact", terminal, "CHECK: right for a death whose date is known; write [] if it is found at a visit")
    if course.unknown:
        live = list(compress(states, ~course.terminal))
        page.set("censored", dict.fromkeys(course.unknown, live), "CHECK: the states that the code may stand for")
