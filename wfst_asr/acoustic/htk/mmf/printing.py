"""Writing the items of HTK's model, transform and class files, laid out as HTK lays them out."""

import struct
from collections.abc import Iterable

import numpy as np

from wfst_asr.acoustic.htk.mmf.items import Item
from wfst_asr.acoustic.htk.mmf.keywords import CODES, STRINGS, TRIANGLES, VECTORS, integer_form
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.text.htk_strings import quote

_ALWAYS_TEXT = ("DIAGC", "FULLC", "XFORMC", "LLTC")
_RUN_ON = ("NULLD", "BASECLASS", "PARENTXFORM", "INPUTXFORM")


def format_items(items: Iterable[Item], *, binary: bool = False) -> bytes:
    """The items as a file's content."""
    parts, previous, line_end = [], "", b"" if binary else b"\n"
    for key, args, numbers in items:
        if key == "~o":
            parts.append(b"~o\n")
        elif key[0] == "~":
            parts.append(f"{key} {quote(args[0], always=True)}".encode() + line_end)
        elif key == "KIND":
            parts.append(f"<{args[0]}>".encode())
        else:
            parts.append(b":%c" % CODES[key] if binary and key not in _ALWAYS_TEXT else f"<{key}>".encode())
            form = integer_form(key, previous)
            if key in STRINGS:
                parts.append(f" {quote(args[0], always=key == 'TMIX')}".encode())
            integers = () if key in STRINGS else args[:1] if key == "CLASS" else args
            parts.append(
                _binary_values(key, form, integers, numbers)
                if binary
                else _text_values(key, integers, numbers)
            )
            if key == "CLASS":
                parts.append(f" {{{args[1]}}}\n".encode())
            elif key in STRINGS and key != "TMIX":
                parts.append(b" " if key == "MMFIDMASK" and binary else b"\n")
            elif key not in _RUN_ON and (key, form) != ("VECSIZE", "h"):
                parts.append(line_end)
        previous = key
    return b"".join(parts)


def _binary_values(key: str, form: str, integers: tuple[int, ...], numbers: np.ndarray) -> bytes:
    try:
        return struct.pack(">" + form[:1] * len(integers), *integers) + numbers.astype(">f4").tobytes()
    except struct.error:
        raise WfstAsrError(f"HTK's binary form can't hold <{key}> {max(integers)}") from None


def _text_values(key: str, integers: tuple[int, ...], numbers: np.ndarray) -> bytes:
    values = tuple(numbers.tolist())
    if key == "TMIX":
        starts = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1])).tolist()
        runs = zip(starts, [*starts[1:], len(values)], strict=True)
        return (
            "\n" + "".join(f" {values[a]:e}" + (f"*{b - a}" if b - a > 1 else "") for a, b in runs)
        ).encode()
    if key in TRIANGLES:
        rows = "".join("\n" + " %e" * size for size in range(integers[0], 0, -1))
    elif key in ("TRANSP", "XFORM"):
        rows = ("\n" + " %e" * integers[-1]) * integers[0]
    else:
        rows = "\n" * (key in VECTORS) + " %e" * len(values)
    return ((" %d" * len(integers) + rows) % (*integers, *values)).encode()
