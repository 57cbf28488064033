"""The types of settings that take a penalty: any, or one that suits a plain list of coefficients."""

from typing import TYPE_CHECKING

from sojourn.catalogue import PENALTIES, any_of

if TYPE_CHECKING:
    from sojourn.optimize.penalties import Penalty

    AnyPenalty = Penalty
    ListPenalty = Penalty
else:
    AnyPenalty = any_of(PENALTIES)
    ListPenalty = any_of(PENALTIES, lambda kind: not kind.needs_bins_or_outcomes)
