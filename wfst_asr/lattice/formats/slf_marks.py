"""Reading the model marks of SLF's `d=` field: `:model,seconds:` or `:model,seconds,score:` for each model.

Names may hold colons, as X-SAMPA's long vowels do, but no commas. So each comma starts a number, a
colon after a number ends the mark, and the marks of all links can be cut apart at once.
"""

from collections.abc import Sequence

import numpy as np

from wfst_asr.base.text.columns import Strings
from wfst_asr.base.text.slf_tokens import parse_numbers
from wfst_asr.base.text.token_table import intern
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.lattice.marks import Marks

_COMMA, _COLON = b",:"


def parse_marks(texts: Sequence[str], tscale: float, max_seconds: float) -> tuple[Marks, int | None]:
    """A row of marks for each text, and the index of the first faulty text, which makes them void."""
    data, text_offsets = Strings.of(map(_closed, texts))
    stops = np.flatnonzero((data == _COMMA) | (data == _COLON)).astype(np.int32)
    is_comma = data[stops[:-1]] == _COMMA
    commas, number_ends = stops[:-1][is_comma], stops[1:][is_comma]
    numbers = parse_numbers(data, commas + 1, number_ends, whole=False)

    # For each mark: its last number, its first number, and where it starts.
    last = np.flatnonzero(data[number_ends] == _COLON)
    first = np.append(0, last + 1)[:-1]
    bounds = np.append(np.int32(0), number_ends[last] + 1)
    starts, name_ends, seconds = bounds[:-1], commas[first], numbers[first] * tscale

    is_sound = (starts < name_ends) & (last - first < 2) & np.isfinite(numbers[last])
    is_sound &= (seconds >= 0) & (seconds <= max_seconds)
    faulty = ~np.isin(text_offsets[1:], bounds)  # Something follows the text's last mark.
    faulty[text_offsets.searchsorted(starts[~is_sound], "right") - 1] = True

    model, examples = intern(data, starts, name_ends)
    names = tuple(data[starts[mark] : name_ends[mark]].tobytes().decode() for mark in examples)
    duration = np.rint(np.where(is_sound, seconds, 0) * TICKS_PER_SECOND).astype(np.int64)
    score = np.where(last > first, numbers[last], np.nan)
    marks = Marks(names, bounds.searchsorted(text_offsets), model, duration, score)
    return marks, int(faulty.argmax()) if faulty.any() else None


def _closed(text: str) -> str:
    """The text with a duration in each mark, and a colon after it, but none before the first."""
    if "," not in text:
        return "".join(f"{name},0:" for name in text.split(":") if name)
    return text.removeprefix(":").removesuffix(":") + ":"
