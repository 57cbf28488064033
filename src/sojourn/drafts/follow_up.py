"""A Cox model for a table of follow-up."""

import numpy as np

from sojourn.arrays import Bools
from sojourn.drafts.covariates import EVENTS_A_TERM, Candidates
from sojourn.drafts.page import Page
from sojourn.drafts.roles import Guess
from sojourn.drafts.survey import DEATHS, Field, Survey
from sojourn.errors import counted
from sojourn.records.cells import YES_NO, folded

_NO_EVENT = ("0", "no", "n", "false", "f", "none", "alive", "living", "censored", "censor")
_MOST_UNPENALISED = 50


def write_follow_up(page: Page, survey: Survey, guess: Guess) -> None:
    assert guess.event is not None
    page.set("model", "Cox", 'or "Aalen" (additive hazards), or "PoissonSieve" (a fitted baseline)')
    if guess.subject and not guess.entry and guess.subject.distinct < guess.subject.filled.sum():
        page.set(
            "cluster", guess.subject.name, "CHECK: rows that share it are taken as related units, such as two eyes"
        )
    elif guess.subject:
        page.set("subject", guess.subject.name)
    if guess.entry:
        page.set("entry", guess.entry.name, "a row is at risk from its entry to its time")
    if guess.origin:
        page.set("origin", guess.origin.name, "CHECK: time is counted in years from this date")
    elif guess.time.kind == "date" and not (guess.entry and guess.subject):
        page.offer("origin", "start", "CHECK: name the column of each subject's first date")
    is_sure = guess.time.suggests("time") > 2 or guess.time.suggests("stop")
    page.set("time", guess.time.name, "CHECK: " * (not is_sure) + "when the event happened, or follow-up ended")
    events = _write_event(page, guess.event, guess.time)

    candidates = Candidates(survey, guess.names)
    most_terms = max(1, int(events.sum()) // EVENTS_A_TERM)
    page.gap()
    if len(candidates.fields) > max(_MOST_UNPENALISED, most_terms):
        candidates.leave_out([each for each in candidates.fields if not each.filled.all()], "empty cells")
        used = {*guess.names, *(each.name for each in candidates.fields)}
        others = (f" - `{name}`" for name in survey.table.columns if name and name not in used)
        candidates.write(page, "." + "".join(others))
        page.set("penalty", {"kind": "Lasso"}, "there are too many columns for the events, so this selects among them")
    else:
        candidates.narrow([events], min(most_terms, _MOST_UNPENALISED))
        candidates.write(page)
        page.gap()
        page.offer("penalty", {"kind": "Lasso"}, "selects among many covariates")
    page.offer("strata", next((each.name for each in survey.ranked("group")), "centre"), "a baseline for each level")
    page.offer("varying", {"kind": "OverTime", "pieces": 3}, "effects that change with time")


def _write_event(page: Page, event: Field, time: Field) -> Bools:
    """Returns the rows that end in one."""
    codes, levels = event.table.labels(event.name)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    none, is_sure = _censored_level(event, levels, [np.nanmean(time.values[codes == i]) for i in range(len(levels))])
    kinds = sorted(
        set(range(len(levels))) - {none} or {none}, key=lambda i: (folded(levels[i]) not in DEATHS, -counts[i])
    )
    chosen = levels[kinds[0]]
    is_flag = (
        len(kinds) == 1 and folded(levels[none]) in ("0", *YES_NO) and (chosen == "1" or YES_NO.get(folded(chosen)))
    )
    is_sure &= len(kinds) == 1 and not event.name.casefold().startswith("cens")
    remark = f"{'' if is_sure else 'CHECK: '}{chosen} is taken as the event, in {counted(counts[kinds[0]], 'row')}"
    page.set("event", event.name if is_flag else f"{event.name} == {chosen}", remark)
    if len(kinds) > 1:
        page.comment(
            f"Any other value counts as censoring. If only {levels[none]} does, and the others compete, write:"
        )
        page.offer("event", [f"{event.name} == {levels[i]}" for i in kinds])
        page.offer("outcomes", "competing")
    return np.asarray(codes == kinds[0])


def _censored_level(event: Field, levels: list[str], mean_times: list[float]) -> tuple[int, bool]:
    """With whether that is plain from its spelling."""
    spelled_as_none = [i for i, level in enumerate(levels) if folded(level).rpartition(":")[2] in _NO_EVENT]
    if len(levels) == 2 and spelled_as_none and folded(levels[spelled_as_none[0]]) in ("0", *YES_NO):
        return (1 - spelled_as_none[0], False) if event.suggests("censored") else (spelled_as_none[0], True)
    if spelled_as_none:
        return spelled_as_none[0], True
    return 0 if levels == ["1", "2"] else int(np.argmax(mean_times)), False
