"""The settings that describe a jump process and its table, apart from how it is fitted."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from sojourn.baselines.piecewise import Piecewise
from sojourn.jump.component import Component
from sojourn.jump.visits import Roles


@dataclass(eq=False, repr=False)
class Description:
    components: Sequence[Component]
    _: KW_ONLY
    subject: str = "id"
    time: str = "time"
    covariates: str | list[str] | None = None
    baseline: Piecewise | None = None
    origin: str | None = None
    day_first: bool | None = None
    measured_at_death: bool = False

    @property
    def _roles(self) -> Roles:
        return Roles(self.subject, self.time, self.origin, self.day_first)

    @property
    def _columns(self) -> list[str]:
        return [self.subject, self.time, *(component.name for component in self.components)]
