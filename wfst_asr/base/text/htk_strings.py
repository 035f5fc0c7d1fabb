r"""HTK's strings, as dictionaries, label files, lists, models and lattices hold them.

A string is either a run without spaces or stands in single or double quotes. A backslash makes the
next character literal, and `\ooo` is a byte in octal; the bytes are UTF-8. HTK refuses a quote that
is never closed, as in `'EM`; here it is part of the word.
"""

import re

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath

# Quoted strings are bounded in length, so that a line of unclosed quotes takes linear time.
_QUOTED = r""""(?:[^"\\\n]|\\.){0,4096}+"|'(?:[^'\\\n]|\\.){0,4096}+'"""

FIELD = re.compile(rf"(?:{_QUOTED})(?!\S)|(?:\\.|\S)++")
"""One string as it is written, with its quotes and escapes."""

_IS_QUOTED = re.compile(_QUOTED).fullmatch
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.DOTALL)


def is_plain(text: str) -> bool:
    """Whether text has no quote or backslash, so that `str.split` reads it rightly."""
    return "\\" not in text and '"' not in text and "'" not in text


def raw_fields(line: str) -> list[str]:
    """A line's strings as they are written; `unquote` gives their values."""
    return line.split() if is_plain(line) else FIELD.findall(line)


def unquote(field: str, path: StrPath | None = None, line: int | None = None) -> str:
    """The value of one written string. `path` and `line` are for the error message."""
    if field.startswith(("'", '"')) and _IS_QUOTED(field):
        field = field[1:-1]
    if "\\" not in field:
        return field
    data = _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]) if match[1][1:] else match[1], field.encode())
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InputError(f"the octal escapes in {field} are not UTF-8", path, line) from None


def split_fields(text: str, path: StrPath | None = None, line: int | None = None) -> list[str]:
    """The values of a line's strings. `path` and `line` are for the error message."""
    return text.split() if is_plain(text) else [unquote(field, path, line) for field in FIELD.findall(text)]


def octal(text: str) -> str:
    """Every byte of the text as an octal escape."""
    return "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogateescape"))


def quote(text: str, *, always: bool = False) -> str:
    """Text written so that HTK and `unquote` read it back as one string; `always` forces double quotes."""
    text = text.replace("\\", "\\\\")
    if not text.isprintable():
        text = "".join(character if character.isprintable() else octal(character) for character in text)
    if always or not text or " " in text:
        return '"' + text.replace('"', '\\"') + '"'
    return "\\" + text if text[0] in "'\"" else text
