"""What a kind of inference offers, and which kind a problem gets."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from sojourn.arrays import Floats
from sojourn.jump.description import Description
from sojourn.jump.estimates import Solution
from sojourn.jump.exact.blocks import MAX_EDGES, MAX_JOINT_STATES, joint_edges, joint_states, split
from sojourn.jump.population import Population
from sojourn.jump.problem import Problem
from sojourn.jump.rates import Rates
from sojourn.jump.selection import Losses

# Seconds on one core, as benchmarks/ measures them: for an edge of the joint space on one segment of one pass, and
# for a sampler's update of one component over one interval.
_EDGE_SECONDS, _UPDATE_SECONDS = 6e-9, 4e-7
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


def _sampling_is_better(rates: Rates, population: Population, passes: float | None) -> bool:
    blocks = [members.hidden for members in split(rates.graph, population.known(rates.graph))]
    if any(is_beyond_exact(rates, hidden) for hidden in blocks):
        return True
    intervals = population.n_rows - population.n_subjects
    segments = intervals + population.n_subjects * (24 if rates.any_smooth else len(rates.breaks))
    fit_passes = 20 + rates.size * min(1.0, 10_000 / population.n_subjects)
    exact = (
        (passes or fit_passes) * segments * sum(joint_edges(rates.graph, hidden) for hidden in blocks) * _EDGE_SECONDS
    )
    # Sampling runs to a precision, or until a fixed amount of work is spent, but never for under some 250 sweeps.
    sweep = segments * len(rates.graph.nodes) * _UPDATE_SECONDS
    sampled = sweep * (200 if passes else float(np.clip(40 / sweep, 250, 2_000)))
    return bool(exact > max(_EXACT_PATIENCE, sampled))
