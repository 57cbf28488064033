"""The exact proximal map of weighted total variation, in linear time."""

import numpy as np

from sojourn.arrays import Floats
from sojourn.engine.kernel import kernel


def denoise(values: Floats, links: Floats, masses: Floats | float = 1.0) -> Floats:
    """Minimise sum_d masses[d] (b[d] - values[d])^2 / 2 + sum_d links[d] |b[d+1] - b[d]| along the last axis.

    Masses are positive. Fused neighbours come out exactly equal, and a link of 0 separates two problems.
    """
    full_links, full_masses, out = np.zeros(values.shape), np.empty(values.shape), np.empty(values.shape)
    full_links[..., :-1], full_masses[...] = links, masses
    _denoise_runs(values.flatten(), full_masses.ravel(), full_links.ravel(), out.ravel())
    return out


@kernel
def _denoise_runs(values: Floats, masses: Floats, links: Floats, out: Floats) -> None:
    """Solve each run of linked values by dynamic programming. The last link is 0.

    The derivative of the best cost so far, as a function of the latest value, is increasing and piecewise linear.
    Its knots lie in a double-ended queue, each with the slope and intercept that it adds to the line on its left.
    """
    size = len(values)
    knots, slopes, intercepts = np.empty(2 * size + 2), np.empty(2 * size + 2), np.empty(2 * size + 2)
    floors = np.empty(size)
    start = 0
    while start < size:
        stop, mass, least, most = start, masses[start], values[start], values[start]
        while links[stop] > 0:
            stop += 1
            mass, least, most = mass + masses[stop], min(least, values[stop]), max(most, values[stop])
        head, tail, before = stop - start + 1, stop - start + 1, 0.0
        for d in range(start, stop + 1):
            link = min(links[d], 2 * mass * (most - least))  # a stronger one changes nothing but the rounding error
            slope, intercept = masses[d], -masses[d] * values[d] - before
            while head < tail and slope * knots[head] + intercept < -link:
                slope, intercept, head = slope + slopes[head], intercept + intercepts[head], head + 1
            floors[d] = (-link - intercept) / slope
            head -= 1
            knots[head], slopes[head], intercepts[head] = floors[d], slope, intercept + link
            slope, intercept = masses[d], -masses[d] * values[d] + before
            while head + 1 < tail and slope * knots[tail - 1] + intercept > link:
                tail -= 1
                slope, intercept = slope - slopes[tail], intercept - intercepts[tail]
            out[d] = (link - intercept) / slope  # the ceiling, until the backward pass
            knots[tail], slopes[tail], intercepts[tail] = out[d], -slope, link - intercept
            tail, before = tail + 1, link
        out[stop] = floors[stop] if most > least else most
        for d in range(stop - 1, start - 1, -1):
            # At a strength where two values just part, rounding must not leave a step of 1e-16.
            nearest = min(max(out[d + 1], floors[d]), out[d])
            out[d] = nearest if abs(nearest - out[d + 1]) > 1e-13 * (most - least) > 0 else out[d + 1]
        start = stop + 1
