"""What a kind of inference offers, and which kind a problem gets."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from sojourn.arrays import Floats
from sojourn.engine.lanes import WIDTH
from sojourn.jump.description import Description
from sojourn.jump.estimates import Solution
from sojourn.jump.exact.blocks import MAX_EDGES, MAX_JOINT_STATES, joint_edges, joint_states, split
from sojourn.jump.population import Population
from sojourn.jump.problem import Problem
from sojourn.jump.rates import Rates
from sojourn.jump.selection import Losses

# Seconds on one core, as benchmarks/ measures them: for an edge of the joint space on one segment of one pass, and
# for a sampler's update (see `sweep_updates`).
_EDGE_SECONDS, _UPDATE_SECONDS = 6e-9, 1e-6
_USUAL_SWEEPS = 100
WORK = 1e7  # the updates that a sampled fit may spend on being more precise than it must be
_EXACT_PATIENCE = 60.0  # exact answers are worth this wait, however fast sampling would be


@dataclass
class Remarks:
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


class Request(NamedTuple):
    model: Description
    problem: Problem
    remarks: Remarks

    @property
    def is_robust(self) -> bool:
        by_default = bool(self.model.cluster or self.problem.population.has_fractional_weights)
        return not self.model.penalty and (by_default if self.model.robust is None else self.model.robust)

    @property
    def n_folds(self) -> int:
        """That choosing the penalty's strength takes."""
        penalty = self.model.penalty
        return penalty.folds if penalty and penalty.strength == "cv" else 0

    def folds(self, count: int) -> list[tuple[Population, Population]]:
        return self.problem.population.folds(count, self.model.random_state) if count else []


class Inference(Protocol):
    def fit(self, request: Request) -> tuple[Solution, float]:
        """With its log-likelihood, or NaN if that cannot be had."""

    def point_estimate(self, request: Request) -> Floats:
        """The parameters alone, without the cost of their errors."""

    def losses(self, request: Request, n_folds: int) -> Losses: ...

    def loglik(
        self, rates: Rates, population: Population, parameters: Floats, random_state: int
    ) -> tuple[float, float]:
        """With its Monte Carlo error."""


def inference_for(model: Description, rates: Rates, population: Population, passes: float | None = None) -> Inference:
    """`passes` of the exact likelihood that the job would take; by default, those of a fit."""
    if model.inference == "sampled" or (model.inference == "auto" and _sampling_is_better(rates, population, passes)):
        from sojourn.jump.sampled import route as sampled

        return sampled
    from sojourn.jump.exact import route as exact

    return exact


def is_beyond_exact(rates: Rates, hidden: list[int]) -> bool:
    return joint_states(rates.graph, hidden) > MAX_JOINT_STATES or joint_edges(rates.graph, hidden) > MAX_EDGES


def sweep_updates(rates: Rates, population: Population) -> float:
    """The work of one sweep of both chains, in updates of a binary component with few parameters over one segment."""
    batches = max(1.0, rates.size / len(rates.graph.nodes) / WIDTH)
    return max(_segments(rates, population), 1) * len(rates.graph.transitions) * batches


def _segments(rates: Rates, population: Population) -> int:
    return population.n_rows + population.n_subjects * ((24 if rates.any_smooth else len(rates.breaks)) - 1)


def _sampling_is_better(rates: Rates, population: Population, passes: float | None) -> bool:
    blocks = [members.hidden for members in split(rates.graph, population.known(rates.graph))]
    if any(is_beyond_exact(rates, hidden) for hidden in blocks):
        return True
    fit_passes = 20 + rates.size * min(1.0, 10_000 / population.n_subjects)
    edges = _segments(rates, population) * sum(joint_edges(rates.graph, hidden) for hidden in blocks)
    exact = (passes or fit_passes) * edges * _EDGE_SECONDS
    sampled = max(WORK, _USUAL_SWEEPS * sweep_updates(rates, population)) * _UPDATE_SECONDS
    return bool(exact > max(_EXACT_PATIENCE, sampled))
