"""A message in place of the bare abort with which OpenFst ends the process when memory runs out.

pynini doesn't turn C++'s `std::bad_alloc` into a Python exception, so the C++ runtime calls its terminate
handler. Nothing can return from there to the caller. Our handler can still say what happened, delete
scratch files and exit with status 1. It leaves every other cause to the handler that was there before.
"""

import ctypes
import mmap
import os
from contextlib import suppress

import _pywrapfst

from wfst_asr.base import scratch
from wfst_asr.base.errors import OUT_OF_MEMORY

_Handler = ctypes.CFUNCTYPE(None)
_MESSAGE = f"error: OpenFst ran {OUT_OF_MEMORY}\n".encode()
_RESERVE_BYTES = 4 << 20
"""Address space that the handler frees for its own use. It is never touched, so it takes no memory."""
_installed: list[object] = []
"""Keeps the handler alive, since C++ holds only its address."""


class _TypeInfo(ctypes.Structure):
    """`std::type_info`, as the Itanium C++ ABI lays it out on Linux and macOS."""

    _fields_ = [("virtual_table", ctypes.c_void_p), ("mangled_name", ctypes.c_char_p)]


def report_failed_allocations() -> None:
    """Install the handler, in the C++ runtime that pynini is linked with."""
    with suppress(OSError, AttributeError):  # A static build may hide its runtime's symbols.
        runtime = ctypes.CDLL(_pywrapfst.__file__)
        set_terminate = ctypes.CFUNCTYPE(_Handler, _Handler)(("_ZSt13set_terminatePFvvE", runtime))
        exception_type = ctypes.CFUNCTYPE(ctypes.POINTER(_TypeInfo))(
            ("__cxa_current_exception_type", runtime)
        )
        # Throwing needs thread-local data, which is allocated on first use, so use it while we can.
        exception_type()
        reserve = mmap.mmap(-1, _RESERVE_BYTES, mmap.MAP_PRIVATE)

        def terminate() -> None:
            reserve.close()
            if (thrown := exception_type()) and thrown.contents.mangled_name == b"St9bad_alloc":
                try:
                    os.write(2, _MESSAGE)
                    scratch.remove_all()
                finally:
                    os._exit(1)
            earlier()

        _installed.append(_Handler(terminate))
        earlier = set_terminate(_installed[-1])
