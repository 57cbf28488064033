"""The settings of a jump process."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Literal

from sojourn.baselines.kinds import AnyBaseline
from sojourn.baselines.piecewise import Piecewise
from sojourn.errors import ModelError
from sojourn.jump.component import Component
from sojourn.jump.constraints import Fixed, Shared
from sojourn.jump.visits import Roles
from sojourn.optimize.kinds import ListPenalty


@dataclass(eq=False, repr=False)
class Description:
    components: Sequence[Component]
    _: KW_ONLY
    subject: str = "id"
    time: str = "time"
    covariates: str | list[str] | None = None
    baseline: AnyBaseline | None = None
    parents: Literal["auto"] | None = None
    constraints: Sequence[Fixed | Shared] = ()
    chain: Literal["single jumps", "simultaneous jumps"] | None = None
    origin: str | None = None
    day_first: bool | None = None
    measured_at_death: bool = False
    weights: str | None = None
    cluster: str | None = None
    robust: bool | None = None
    penalty: ListPenalty | None = None
    inference: Literal["auto", "exact", "sampled"] = "auto"
    solver: Literal["newton", "em"] = "newton"
    random_state: int = 0

    def _refuse_mismatches(self) -> None:
        if self.penalty and self.solver == "em":
            raise ModelError('solver = "em" takes no penalty. Leave `solver` out.')
        if self.penalty and self.penalty.weights == "data":
            raise ModelError(
                'JumpProcess cannot derive weights = "data" for a penalty. Give numbers, or use `adaptive`.'
            )
        weighted = self.penalty.weights if self.penalty and isinstance(self.penalty.weights, dict) else {}
        for each in self.constraints:
            if isinstance(each, Fixed) and not each.transitions and each.term in weighted:
                raise ModelError(f'"{each.term}" is Fixed, so the penalty cannot weigh it. Remove it from `weights`.')
        if self.chain and self._learners:
            raise ModelError('A single chain has no parents to learn. Remove parents = "auto".')
        if self.chain and self.measured_at_death:
            raise ModelError("A single chain cannot use values measured at death. Unset `measured_at_death`.")

    def _baseline_of(self, component: Component) -> AnyBaseline:
        return component.baseline or self.baseline or Piecewise()

    @property
    def _description(self) -> "Description":
        """The settings alone, with nothing of a fit: they may be sent to a worker."""
        return Description(**{field.name: getattr(self, field.name) for field in fields(Description)})

    @property
    def _roles(self) -> Roles:
        return Roles(self.subject, self.time, self.origin, self.day_first)

    @property
    def _columns(self) -> list[str]:
        return [self.subject, self.time, *(component.name for component in self.components)]

    @property
    def _learners(self) -> list[str]:
        """The components whose parents are to be learned."""
        return [each.name for each in self.components if (each.parents or self.parents) == "auto"]
