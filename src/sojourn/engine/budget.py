"""How much memory a fit may use."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from sojourn.errors import ModelError

_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_LEAST = 10_000
_LARGEST_REUSED = 30_000_000  # bytes
_FOOTPRINT = 400_000_000  # of Python, with the libraries and compiled code of a fit
_CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


def size_in_bytes(memory: str | float) -> int:
    match = re.fullmatch(r"(\d*\.?\d+)\s*([kmgt]i?)?b?", str(memory).strip().lower())
    size = float(match[1]) * _UNITS[match[2] or ""] if match else 0
    if not _LEAST <= size < 1e18:
        raise ModelError(f'memory is "{memory}". Give a size with its unit, such as "2GB" or "500MB".')
    return int(size)


def room_within(budget: int) -> int:
    """What is left for data. A budget too small for the process itself still makes the partitions small."""
    return max(budget - _FOOTPRINT, budget // 4)


def free_memory() -> int:
    import psutil

    limits = [text for path in map(Path, _CONTAINER_LIMITS) if path.exists() and (text := path.read_text().strip())]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdecimal())])


@cache
def reuse_freed_memory() -> None:
    """glibc hands freed arrays back to the system, unless it has seen a larger one freed, of up to 32 MB.

    Each pass over the rows would then wait for fresh pages, for several times as long as it computes.
    """
    np.empty(_LARGEST_REUSED, np.uint8)


def spelled_size(size: float) -> str:
    return f"{size / 1e9:.3g} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
