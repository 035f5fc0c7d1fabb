"""Compiled kernels on disk, one file each, named by a hash of all that went into the machine code.

Numba's own cache misses a change to a callee or a constant in another file, lets two processes give
one file to two signatures, fails where no folder can be written, and loads the whole compiler to read
a kernel back, which adds 0.3 s to every start.

This cache plugs into the same place in a dispatcher, and stores what numba's stores. Those hooks are not
public. If a version of numba lacks them, `attach` uses numba's own cache.
"""

import hashlib
import logging
import mmap
import pickle
import sys
from contextlib import suppress
from enum import Enum, EnumMeta
from functools import cache
from numbers import Number
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from wfst_asr.base.files import write_bytes
from wfst_asr.base.resources import cache_folder

log = logging.getLogger(__name__)

_announced = mmap.mmap(-1, 1)
"""A flag that forked workers share with their parent."""


def attach(dispatcher: Any) -> None:
    """Let a numba dispatcher keep its compiled code on disk."""
    if (
        hasattr(dispatcher, "_cache")
        and hasattr(CompileResult, "_rebuild")
        and hasattr(CompileResult, "_reduce")
    ):
        dispatcher._cache = KernelCache(dispatcher)
    else:
        dispatcher.enable_caching()


class KernelCache(caching.NullCache):
    """Takes the place of a numba dispatcher's cache."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        rtsys.initialize(context)  # All that compiled code needs of the compiler.
        for path in self.paths(signature):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        if not _announced[0]:
            _announced[0] = 1
            log.warning("compiling kernels for this machine, which only a first run has to do")
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # Its code holds addresses in this process.
            return
        data = serialize.dumps(compiled._reduce())
        for path in self.paths(signature):
            with suppress(OSError):
                write_bytes(path, data)
                return

    def paths(self, signature: Any) -> list[Path]:
        """Where the kernel may be: in NUMBA_CACHE_DIR, or else beside its source or in the user's cache."""
        function, machine = self.kernel.py_func, self.kernel.targetctx.codegen().magic_tuple()
        arguments = [_type(each) for each in getattr(signature, "args", signature)]
        ingredients = repr([_compiler(), machine, arguments, _value(self.kernel, (), set())])
        name = f"{function.__name__}-{hashlib.sha256(ingredients.encode()).hexdigest()[:32]}.kernel"
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR, name)]
        beside = Path(function.__code__.co_filename).parent / "__pycache__"
        return [folder / name for folder in (beside, cache_folder() / "kernels") if folder.is_absolute()]


@cache
def _compiler() -> list[Any]:
    """The versions and settings that shape the code. `simd` counts, since it extends the compiler."""
    simd = hashlib.sha256(Path(__file__).with_name("simd.py").read_bytes()).hexdigest()
    settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)
    return [sys.implementation.cache_tag, numba.__version__, np.__version__, settings, simd]


def _type(kind: Any) -> Any:
    """An argument's type, with the field names of any named tuples in it."""
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    return [
        str(kind),
        _value(getattr(kind, "instance_class", None), (), set()),
        [_type(part) for part in kind],
    ]


def _value(value: Any, names: tuple[str, ...], seen: set[Any]) -> Any:
    """What the compiler sees of a value. `names` are those used by the code that refers to it."""
    if is_jitted(value):
        function = value.py_func
        if function in seen:
            return function.__module__, function.__name__
        seen.add(function)
        names, cells = _names(function.__code__), [cell.cell_contents for cell in function.__closure__ or ()]
        used = [function.__globals__.get(name) for name in names]
        parts = (function.__code__, function.__defaults__, *cells, *used)
        return function.__module__, sorted(value.targetoptions.items()), _value(parts, names, seen)
    if isinstance(value, CodeType):
        return (
            value.co_name,
            value.co_code,
            value.co_names,
            value.co_varnames,
            _value(value.co_consts, names, seen),
        )
    if isinstance(value, ModuleType) and value.__name__.startswith("wfst_asr."):
        members = [vars(value).get(name) for name in names]
        return [_value(member, names, seen) for member in members if not isinstance(member, ModuleType)]
    if isinstance(value, tuple):
        return getattr(value, "_fields", None), [_value(part, names, seen) for part in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, EnumMeta):
        return value.__members__
    if callable(value) or isinstance(value, ModuleType):
        return [getattr(value, name, None) for name in ("__module__", "__name__", "name", "_fields")]
    # An attribute's name may also be that of a global which no kernel can use, such as a logger.
    constant = Number | str | bytes | frozenset | slice | Enum | np.generic | np.dtype
    return value if isinstance(value, constant) else None


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return (*code.co_names, *inner)
