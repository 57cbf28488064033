"""From a table to the text of a model file."""

from typing import Any

from sojourn.drafts.follow_up import write_follow_up
from sojourn.drafts.page import Page
from sojourn.drafts.roles import guess_roles
from sojourn.drafts.survey import Survey
from sojourn.drafts.visits import write_visits
from sojourn.errors import counted
from sojourn.records.reading import read_table


def draft_model(data: Any, *, subject: str | None = None, time: str | None = None, event: str | None = None) -> str:
    """A commented model file for a table: `Cox` for follow-up, and `JumpProcess` for visits.

    Columns that are not named here are guessed from their names and values. Naming an `event` asks for `Cox`.
    """
    survey = Survey(read_table(data, [name for name in (subject, time, event) if name]))
    guess, page = guess_roles(survey, subject, time, event), Page()
    size = counted(len(survey.table), "row") + f" of {counted(guess.owners.max() + 1, 'subject')}" * bool(guess.subject)
    page.comment(f"A first model for {survey.table.name} ({size}). Read it through, above all the lines marked CHECK.")
    if survey.day_first_is_open and guess.time.kind == "date":
        page.offer("day_first", True, "CHECK: no row shows whether 01/02 is in February. Set this to true or false.")
    (write_visits if guess.event is None else write_follow_up)(page, survey, guess)
    return str(page)
