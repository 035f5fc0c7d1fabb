"""The compiled loops that parse and print the n-gram lines of ARPA files."""

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.text.token_table import LINE_FEED, SPACE, TokenTable, is_full, read_token, skip_spaces
from wfst_asr.language.ngram.model import LOG_10
from wfst_asr.language.ngram.rows import Rows
from wfst_asr.language.ngram.trie import NgramTables

GOING, SECTION_END, BAD_SCORE, POSITIVE_SCORE, FEW_WORDS, NEW_WORD, BAD_BACK_OFF = range(7)

_TAB, _BACKSLASH, _PLUS, _MINUS, _POINT, _ZERO, _E, _I, _N, _F = b"\t\\+-.0einf"
_LOWER_CASE = 32
_POWERS = 10.0 ** np.arange(-300, 301)
_ROUNDING = 0.01  # Some tools round a log probability of 0 to a little more.

NUMBER_BYTES = 16
"""The most that `print_lines` needs for a number and its separator."""


@inline
def _read_digits(data: np.ndarray, at: int, value: float) -> tuple[float, int]:
    while _ZERO <= data[np.uint64(at)] <= _ZERO + 9:
        value = 10 * value + (data[np.uint64(at)] - _ZERO)
        at += 1
    return value, at


@inline
def _read_sign(data: np.ndarray, at: int) -> tuple[int, int]:
    return -1 if data[at] == _MINUS else 1, at + (data[at] == _MINUS or data[at] == _PLUS)


@hot
def _read_number(data: np.ndarray, at: int) -> tuple[float, int]:
    """The number that starts here, or NaN, and the position after it. Minus infinity reads as -99."""
    sign, start = _read_sign(data, at)
    value, at = _read_digits(data, start, 0.0)
    digits, exponent = at - start, 0.0
    if data[at] == _POINT:
        value, end = _read_digits(data, at + 1, value)
        digits, exponent, at = digits + end - at - 1, float(at + 1 - end), end
    if digits == 0:
        if (
            data[at] | _LOWER_CASE == _I
            and data[at + 1] | _LOWER_CASE == _N
            and data[at + 2] | _LOWER_CASE == _F
        ):
            while data[at] > SPACE:
                at += 1
            return -99.0 if sign < 0 else np.nan, at
        return np.nan, at
    if data[at] | _LOWER_CASE == _E:
        direction, start = _read_sign(data, at + 1)
        power, at = _read_digits(data, start, 0.0)
        exponent += direction * power
        if at == start:
            return np.nan, at
    value *= sign * _POWERS[300 + int(min(max(exponent, -300.0), 300.0))]
    return max(value, -9999.0) if data[at] <= SPACE and value <= 9999 else np.nan, at


@hot
def parse_lines(table: TokenTable, data: np.ndarray, at: int, rows: Rows) -> tuple[int, int, int, int]:
    """Fill rows from the lines at `at`, until the block or section ends, or the rows or table are full.

    Returns the reason to stop, the start of the next line (or of the faulty one), and the numbers
    of lines and rows that were read.
    """
    known, length = table.used[0], rows.words.shape[1]
    lines = count = 0
    while at < len(data) and count < len(rows.words) and not (length == 1 and is_full(table)):
        end = skip_spaces(data, at)
        if data[end] == _BACKSLASH:
            return SECTION_END, at, lines, count
        if data[end] != LINE_FEED:
            score, end = _read_number(data, end)
            if not score <= _ROUNDING:
                return BAD_SCORE if np.isnan(score) else POSITIVE_SCORE, at, lines, count
            for column in range(length):
                end = skip_spaces(data, end)
                if data[end] == LINE_FEED:
                    return FEW_WORDS, at, lines, count
                word, end = read_token(table, data, end)
                if word >= known and length > 1:
                    return NEW_WORD, at, lines, count
                rows.words[count, column] = word
            back_off, end = 0.0, skip_spaces(data, end)
            if data[end] != LINE_FEED:
                back_off, end = _read_number(data, end)
                end = skip_spaces(data, end)
                if np.isnan(back_off) or data[end] != LINE_FEED:
                    return BAD_BACK_OFF, at, lines, count
            rows.score[count], rows.back_off[count] = min(score, 0.0) * LOG_10, back_off * LOG_10
            count += 1
        at, lines = end + 1, lines + 1
    return GOING, at, lines, count


@inline
def _print_number(out: np.ndarray, at: int, score: float) -> int:
    """Print a natural log to base 10, with six decimals."""
    millionths = np.uint64(min(abs(score) / LOG_10, 9999.0) * 1e6 + 0.5)
    out[at] = _MINUS
    if score < 0 and millionths > 0:
        at += 1
    digits = 7 if millionths < 10**7 else 8 if millionths < 10**8 else 9 if millionths < 10**9 else 10
    for place in range(digits):
        out[np.uint64(at + digits - place - (place >= 6))] = _ZERO + millionths % np.uint64(10)
        millionths //= np.uint64(10)
    out[at + digits - 6] = _POINT
    return at + digits + 1


@hot
def print_lines(
    tables: NgramTables, text: np.ndarray, starts: np.ndarray, path: np.ndarray, stop: int, out: np.ndarray
) -> int:
    """Print the n-grams from node `path[-1]` up to `stop`, and return the number of bytes.

    `path` has the node of each prefix of the n-gram, and moves on with it. Word w and a space are
    `text[starts[w]:starts[w + 1]]`.
    """
    at, last = 0, len(path) - 1
    for node in range(path[last], stop):
        path[last] = node
        for depth in range(last - 1, -1, -1):
            while tables.first[path[depth] + 1] <= path[depth + 1]:
                path[depth] += 1
        at = _print_number(out, at, tables.score[node])
        out[at] = _TAB
        for depth in range(len(path)):
            word = tables.word[path[depth]]
            for index in range(starts[word], starts[word + 1]):
                at += 1
                out[np.uint64(at)] = text[np.uint64(index)]
        # Some readers take an n-gram without a back-off weight to have no continuations.
        if node < len(tables.back_off) and (
            tables.back_off[node] != 0 or tables.first[node] < tables.first[node + 1]
        ):
            out[at] = _TAB
            at = _print_number(out, at + 1, tables.back_off[node])
        out[at] = LINE_FEED
        at += 1
    path[last] = stop
    return at
