"""The one decorator through which sojourn compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from sojourn.engine.machine_code import MachineCode
from sojourn.engine.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk.

    Sums may be reordered so that they vectorise, but infinities and NaN keep their meaning, and a division by zero
    gives one of them. Import other kernels as `from sojourn.x.y import name`: that is how changes to them are seen.
    """
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = MachineCode(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A part of a kernel that Python never calls and that allocates nothing, so it need not count references."""
    return cast(Function, register_jitable(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """An `inner` function that is so hot that a call would cost more than its work."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


class _CompilationNotice(event.Listener):
    """Explains the wait, once, when a kernel is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("sojourn."):
            self.said = True
            say("Compiling for this machine. It takes some seconds, and later runs skip it.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
