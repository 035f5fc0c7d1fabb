"""The decorators that compile kernels, and the casts and types that kernels are written with.

A kernel is a loop that numba compiles on first use. It is cached on disk, and releases the interpreter lock.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from wfst_asr.base.kernels.cache import attach

type Record = Any
"""One element of a structured array. In a kernel its fields are attributes, which numpy's types deny."""

# In a kernel, numpy's scalars are plain numbers. These are numpy's own casts, declared that way.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)
"""An unsigned index spares the test for a negative one, which would count from the array's end."""
single: Callable[[Any], float] = cast(Any, np.float32)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function over arrays, numbers and named tuples of those. Indices are not checked."""
    return _cached(function)


def hot[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that neither allocates nor returns arrays, without reference counting.

    Counting references to each array of a named tuple costs far more than a small function does.
    """
    return _cached(function, _nrt=False)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a small helper, which neither allocates nor returns arrays, into its callers."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def _cached[F: Callable[..., Any]](function: F, **options: bool) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    attach(dispatcher)
    return cast(F, dispatcher)


@kernel
def grown(array: np.ndarray, size: int) -> np.ndarray:
    """The array itself if it has `size` rows, else a copy with room for at least that many."""
    if size <= len(array):
        return array
    larger = np.empty((max(size, 2 * len(array)), *array.shape[1:]), array.dtype)
    old, new = array.reshape(-1), larger.reshape(-1)
    for index in range(len(old)):  # A slice assignment takes seconds longer to compile.
        new[index] = old[index]
    return larger
