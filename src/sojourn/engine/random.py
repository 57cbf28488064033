"""Random numbers inside kernels: a stream for each subject, so that draws do not depend on who shares a thread."""

import numpy as np

from sojourn.arrays import Ints
from sojourn.engine.kernel import inner
from sojourn.errors import ModelError

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def generator(random_state: int) -> np.random.Generator:
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise ModelError(f"random_state is {random_state!r}. Give a whole number, 0 or more.")
    return np.random.default_rng(random_state)


def streams(source: np.random.Generator, count: int) -> Ints:
    return source.integers(0, 2**64, count, dtype=np.uint64)


@inner
def uniform(states: Ints, stream: int) -> float:
    """The next draw from (0, 1) of one of the `streams`, by SplitMix64."""
    states[stream] += _INCREMENT
    bits = states[stream]
    bits = (bits ^ bits >> np.uint64(30)) * _MIXERS[0]
    bits = (bits ^ bits >> np.uint64(27)) * _MIXERS[1]
    return (np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(12)) + 0.5) * 2.0**-52
