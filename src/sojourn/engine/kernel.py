"""The one decorator through which sojourn compiles."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable
from platformdirs import user_cache_dir

from sojourn.engine.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_CACHE_ROOT = Path(numba.config.CACHE_DIR or user_cache_dir("sojourn"))
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "no_cfunc_wrapper": True}
_OWN_IMPORT = re.compile(r"^from sojourn\.([\w.]+) import", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk.

    Sums may be reordered so that they vectorise, but infinities and NaN keep their meaning, and a division by zero
    gives one of them. Import other kernels as `from sojourn.x.y import name`: that is how changes to them are seen.
    """
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # numba notices changes only to a function's own file, so the folder's name stands for the files that it calls.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE_ROOT / _digest(Path(function.__code__.co_filename)))
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        compiled.enable_caching()
    numba.config.CACHE_DIR = users_folder
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A part of a kernel that Python never calls and that allocates nothing, so it need not count references."""
    return cast(Function, register_jitable(_nrt=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """An `inner` function that is so hot that a call would cost more than its work."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


@cache
def _digest(file: Path) -> str:
    """Fingerprint a source file and the package's modules that it imports, directly or not."""
    files = [file]
    for each in files:
        imported = (_PACKAGE / f"{module.replace('.', '/')}.py" for module in _OWN_IMPORT.findall(_source(each)))
        files += [path for path in imported if path not in files and path.is_file()]
    return hashlib.sha256("".join(map(_source, files)).encode()).hexdigest()[:16]


@cache
def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8")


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
