"""The items that HTK's model, transform and class files are made of, in text and binary form.

An item is a keyword or macro with what follows it: whole numbers or a string, then real numbers.
In binary form a keyword is `:` and a code byte, and its numbers are big-endian.
"""

import codecs
import re
import struct
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.acoustic.htk.mmf.keywords import CODES, KEYS, SCALARS, STRINGS, integer_form, number_count
from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import unquote
from wfst_asr.features.parameter_kind import BASES, QUALIFIERS

MAX_TIED_WEIGHTS = 1 << 25
"""The most <TMIX> weights in a file, since a few bytes may stand for thousands of them."""

NO_NUMBERS = np.zeros(0, np.float32)


class Item(NamedTuple):
    key: str
    """A keyword in capitals, a macro type such as `~h`, or KIND for a parameter kind."""
    args: tuple[Any, ...] = ()
    numbers: np.ndarray = NO_NUMBERS


_KIND = re.compile(f"({'|'.join(BASES)})(_[{QUALIFIERS}])*")
_TOKEN = re.compile(rb"\s*+(?:<(\w{1,40})>|:(.)|~(.)|(#!MMF!#|\.(?=\s*\S))|\.?\s*\Z)", re.DOTALL)
_STRING = re.compile(rb"""\s*("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[^\s"']\S*)""")
_NUMBERS = re.compile(rb"[^<~:]*")
_ITEM_LIST = re.compile(rb"\s*\{(.*?)\}(?=\s*(?:[<:~]|\Z))", re.DOTALL)
_SPACE = re.compile(rb"\s*")


class ItemFile:
    """The items of one file, and the way back from an item to its place there."""

    def __init__(self, path: StrPath, items: list[Item] | None = None) -> None:
        """Read the file, unless its items are given."""
        self.path = path
        self.items = items or []
        self._starts: list[int] = []
        if items is None:
            self._data = files.read_bytes(path).removeprefix(codecs.BOM_UTF8)
            self._at, self._binary = 0, False
            self._scan()

    def error(self, cause: str, index: int) -> InputError:
        """An error at an item: with its line in a text file, and its byte in a binary one."""
        if not self._starts:
            return InputError(cause, self.path)
        space = _SPACE.match(self._data, self._starts[min(index, len(self._starts) - 1)])
        at = space.end() if space else 0
        if self._binary:
            return InputError(f"{cause} (at byte {at})", self.path)
        return InputError(cause, self.path, self._data.count(b"\n", 0, at) + 1)

    def name_hmm(self, name: str) -> None:
        """Put a ~h macro before the first HMM."""
        at = [item.key for item in self.items].index("BEGINHMM")
        self.items.insert(at, Item("~h", (name,)))
        self._starts.insert(at, self._starts[at])

    def _scan(self) -> None:
        self._streams, self._stream, self._tied = 1, 1, 0
        self._mixes: tuple[int, ...] = ()
        previous = ""
        while True:
            self._starts.append(self._at)
            try:
                with np.errstate(over="ignore"):
                    item = self._item(previous)
            except InputError as error:
                raise self.error(error.cause, len(self.items)) from None
            if item is None:
                return
            self.items.append(item)
            previous = item.key
            # Binary files leave these counts to be known from what came before.
            if previous == "STREAMINFO":
                self._streams = item.args[0]
            elif previous == "NUMMIXES":
                self._mixes, self._stream = item.args, 1
            elif previous == "STREAM":
                self._stream = item.args[0]

    def _item(self, previous: str) -> Item | None:
        match = _TOKEN.match(self._data, self._at)
        if not match:
            found = self._data[self._at : self._at + 200].strip()[:20].decode(errors="replace")
            raise InputError(f"expected an HTK <keyword> or ~macro, not {found!r}")
        self._at = match.end()
        word, code, macro, old_header = match.groups()
        if macro or old_header:
            key = "~h" if old_header else "~" + macro.decode("latin-1").lower()
            if key[1] not in "ohsmuvicxtwdjabrgfy":
                raise InputError(f"macros of type {key!r} are not supported")
            return Item(key, () if key == "~o" else (self._string(),))
        if not word and not code:
            return None
        self._binary |= bool(code)
        key = word.decode().upper() if word else KEYS.get(code[0], f"code {code[0]}")
        if key == "DPROB" or key.startswith("DISCRETE"):
            raise InputError(f"discrete models (<{key}>) are not supported")
        if key not in CODES:
            if not _KIND.fullmatch(key):
                raise InputError(f"<{key}> is not a keyword of HTK 3.4's Gaussian models")
            return Item("KIND", (key,))
        if key == "TMIX":
            return Item(key, (self._string(),), self._tied_weights(bool(code)))
        if key in STRINGS:
            return Item(key, (self._string(),))
        form = integer_form(key, previous)
        if key == "CLASS":
            return self._class(bool(code))
        if not form and key not in SCALARS:
            return Item(key)
        return self._binary_numbers(key, form) if code else self._text_numbers(key, form)

    def _text_numbers(self, key: str, form: str) -> Item:
        fields = self._span(_NUMBERS, "numbers")[0].split()
        count = len(fields) if "*" in form or key == "NUMMIXES" else len(form)
        try:
            args, numbers = tuple(map(int, fields[:count])), np.array(fields[count:], np.float32)
        except ValueError:
            raise InputError(f"<{key}> is followed by something that is not a number") from None
        if len(args) < len(form.rstrip("*")) or (args and not 0 <= min(args) <= max(args) < 1 << 31):
            raise InputError(f"<{key}> lacks a valid size or index")
        if len(numbers) != (size := number_count(key, args)):
            raise InputError(f"<{key}> should have {size} numbers but has {len(numbers)}")
        return Item(key, args, numbers)

    def _binary_numbers(self, key: str, form: str) -> Item:
        args: list[int] = []
        if form:
            args = self._take(form[0], self._streams if key == "NUMMIXES" else len(form.rstrip("*"))).tolist()
        if "*" in form:
            args += self._take(form[0], args[-1]).tolist()
        if min(args, default=0) < 0:
            raise InputError(f"<{key}> lacks a valid size or index")
        return Item(key, tuple(args), self._take("f", number_count(key, tuple(args))).astype(np.float32))

    def _tied_weights(self, binary: bool) -> np.ndarray:
        """Weights in runs: `w*n` in text, and w - 2 with a count byte in binary."""
        size = self._mixes[self._stream - 1] if 0 < self._stream <= len(self._mixes) else 1
        self._tied += size
        if not size or self._tied > MAX_TIED_WEIGHTS:
            raise InputError(f"tied mixtures must have from 1 to {MAX_TIED_WEIGHTS} weights in all")
        with suppress(ValueError, OverflowError):
            weights, counts = self._binary_runs(size) if binary else self._text_runs()
            if sum(counts) == size:
                return np.repeat(np.array(weights, np.float32), counts)
        raise InputError(f"<TMIX> should have {size} weights")

    def _text_runs(self) -> tuple[list[Any], list[int]]:
        fields = np.array(self._span(_NUMBERS, "weights")[0].split(), "S64")
        weights, stars, counts = np.strings.partition(fields, b"*")
        return weights.tolist(), np.where(stars == b"", b"1", counts).astype(int).tolist()

    def _binary_runs(self, size: int) -> tuple[list[Any], list[int]]:
        """Takes the floats up to the next negative one at once, and steps back to its count byte."""
        weights: list[float] = []
        counts: list[int] = []
        total = 0
        while total < size:
            ahead = min(size - total, max(1, (len(self._data) - self._at) // 4))
            run = self._take("f", ahead)
            plain = int(np.argmax(np.append(run < 0, True)))
            weights += run[: plain + 1].tolist()
            counts += [1] * plain
            total += plain
            if plain < ahead:
                self._at -= 4 * (ahead - plain - 1)
                weights[-1] += 2
                counts.append(int(self._take("B", 1)[0]))
                total += counts[-1]
        return weights, counts

    def _class(self, binary: bool) -> Item:
        number = self._take("i", 1)[0] if binary else self._span(re.compile(rb"\s*\d{1,9}"), "a number")[0]
        return Item("CLASS", (int(number), files.decode(self._span(_ITEM_LIST, "an {item list}")[1])))

    def _string(self) -> str:
        return unquote(files.decode(self._span(_STRING, "a name")[1]))

    def _span(self, pattern: re.Pattern[bytes], what: str) -> re.Match[bytes]:
        if not (match := pattern.match(self._data, self._at)):
            raise InputError(f"expected {what}")
        self._at = match.end()
        return match

    def _take(self, code: str, count: int) -> np.ndarray:
        start, self._at = self._at, self._at + count * struct.calcsize(code)
        if count < 0 or self._at > len(self._data):
            raise InputError("the file is damaged or cut short")
        return np.frombuffer(self._data, ">" + code, count, start)


class Cursor:
    """A place among a file's items, for parsers to go on from."""

    def __init__(self, file: ItemFile, at: int = 0) -> None:
        self.file, self.at = file, at

    @property
    def key(self) -> str:
        """The next item's key, or an empty string at the end."""
        return self.file.items[self.at].key if self.at < len(self.file.items) else ""

    def accept(self, key: str) -> Item | None:
        """The next item, if it has this key."""
        return self.take(key) if self.key == key else None

    def take(self, *keys: str) -> Item:
        """The next item, which must have one of these keys."""
        if self.key not in keys:
            found = f"found {_shown(self.key)}" if self.key else "the file is cut short"
            raise self.file.error(f"expected {' or '.join(map(_shown, keys))}, but {found}", self.at)
        self.at += 1
        return self.file.items[self.at - 1]

    def require(self, condition: Any, cause: str) -> None:
        """Raise an error at the item last taken, unless the condition holds."""
        if not condition:
            raise self.file.error(cause, max(self.at - 1, 0))


def _shown(key: str) -> str:
    return key if key[0] == "~" else "a parameter kind" if key == "KIND" else f"<{key}>"
