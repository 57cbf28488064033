"""Compiled kernels on disk.

numba's own cache will not do. It misses a change to a callee in another file, and it numbers its files through an index
with no lock, so that processes that compile at once can leave one signature's or processor's code under another's key.
"""

import hashlib
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_dir

_PACKAGE = Path(__file__).parent.parent
_ROOT = Path(numba.config.CACHE_DIR or user_cache_dir("sojourn"))
_TOOLS = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), numba.__version__, np.__version__
_OWN_IMPORT = re.compile(r"^from sojourn\.([\w.]+) import", re.MULTILINE)


class MachineCode(NullCache):
    """A file for each signature, named by all that its code depends on. One that cannot be used is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name, self._folder = function.__name__, _ROOT / _digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs of `refresh`, which takes a quarter of a second
        try:
            stored, parts = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return CompileResult._rebuild(context, *parts) if stored == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, f"{self._name} holds an address in this process"
        draft = self._folder / uuid.uuid4().hex
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(dumps((signature, compiled._reduce())))
                draft.replace(self._path(signature, compiled.codegen))
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, generator: Any) -> Path:
        return self._folder / f"{self._name}-{_fingerprint(repr((signature, generator.magic_tuple(), _TOOLS)))}"


@cache
def _digest(file: Path) -> str:
    """Of a source file and the package's modules that it imports, directly or not."""
    files = [file]
    for each in files:
        imported = (_PACKAGE / f"{module.replace('.', '/')}.py" for module in _OWN_IMPORT.findall(_source(each)))
        files += [path for path in imported if path not in files and path.is_file()]
    return _fingerprint("".join(map(_source, files)))


@cache
def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
