"""The type of a setting that takes a baseline."""

from typing import TYPE_CHECKING

from sojourn.catalogue import BASELINES, any_of

if TYPE_CHECKING:
    from sojourn.baselines.base import Baseline

    AnyBaseline = Baseline
else:
    AnyBaseline = any_of(BASELINES)
