"""Accelerated proximal gradient descent."""

from collections.abc import Callable

import numpy as np

from sojourn.arrays import Floats
from sojourn.optimize.norms import Norm


def violation(coef: Floats, gradient: Floats, norm: Norm, strength: float, step: Floats) -> Floats:
    """How far each coefficient is from its optimality condition, in the gradient's units."""
    return np.abs(coef - norm.prox(coef - step * gradient, step * strength)) / step


def fista(
    gradient_at: Callable[[Floats], Floats],
    start: Floats,
    norm: Norm,
    strength: float,
    step: Floats,
    tolerance: Floats,
    most_steps: int,
) -> tuple[Floats, bool]:
    """Minimise a convex loss + strength * norm by FISTA, with backtracking and restarts. Say if it converged.

    `step` is a levelled first guess at each coefficient's step. Steps are judged by gradients, not by values of the
    loss, whose differences drown in rounding error long before the tolerance is met.
    """
    coef = ahead = start
    first_step = step
    gradient, momentum = gradient_at(start), 1.0
    for _ in range(most_steps):
        latest = norm.prox(ahead - step * gradient, step * strength)
        move = latest - ahead
        pull = move / step
        if (np.abs(pull) <= tolerance).all():
            return latest, bool((step > 1e-9 * first_step).all())  # a step that is lost in rounding proves nothing
        if np.vdot(pull, latest - coef) < 0:  # the momentum has begun to climb
            momentum = 1.0
        next_momentum = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        further = latest + (momentum - 1) / next_momentum * (latest - coef)
        next_gradient = gradient_at(further)
        stride, change = further - ahead, next_gradient - gradient
        is_straight = (np.abs(change) < tolerance / 1_000).all()  # along a void direction the change is only rounding
        if not (is_straight or np.vdot(change * step, change) <= 1.001 * np.vdot(change, stride)):  # too curved
            step, momentum = step / 1.5, 1.0
            continue
        coef, ahead, gradient, momentum = latest, further, next_gradient, next_momentum
    return coef, False
