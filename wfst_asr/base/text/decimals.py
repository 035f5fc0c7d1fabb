"""Reading and printing decimal numbers inside kernels, for all the large text formats.

Text is an array of bytes. Each function takes a position in it, and gives back the position after
the number. Numba has no `float(text)` or `format`, and Python's need an object for each number.
"""

import numpy as np

from wfst_asr.base.kernels.jit import inline

_PLUS, _MINUS, _POINT, _ZERO, _LOWER_E, _UPPER_E = b"+-.0eE"
_POWERS = np.array([float(f"1e{power}") for power in range(310)])
"""The last is infinite, and stands for all higher powers."""
_WHOLE_POWERS = 10 ** np.arange(20, dtype=np.uint64)


@inline
def read_number(data: np.ndarray, at: int, end: int) -> tuple[float, int]:
    """The number that starts at `at`, such as `-1.5` or `2e-3`, or NaN if none does. Stops at `end`.

    Up to 15 digits and a power of 22, it rounds as `float` does. The digits and the power of ten are
    then both exact, so only one operation rounds (Clinger's fast path).
    """
    sign, first = _read_sign(data, at, end)
    value, at = _read_digits(data, first, end, 0.0)
    digits, power = at - first, 0
    if at < end and data[np.uint64(at)] == _POINT:
        first = at + 1
        value, at = _read_digits(data, first, end, value)
        digits, power = digits + at - first, first - at
    if digits == 0:
        return np.nan, at
    if at < end and data[np.uint64(at)] in (_LOWER_E, _UPPER_E):
        direction, first = _read_sign(data, at + 1, end)
        exponent, at = _read_digits(data, first, end, 0.0)
        if at == first:
            return np.nan, at
        power += int(direction * min(exponent, 1e9))
    factor = _POWERS[np.uint64(min(abs(power), len(_POWERS) - 1))] if value else 1.0
    return sign * (value / factor if power < 0 else value * factor), at


@inline
def _read_sign(data: np.ndarray, at: int, end: int) -> tuple[float, int]:
    byte = data[np.uint64(at)] if at < end else _ZERO
    return -1.0 if byte == _MINUS else 1.0, at + ((byte == _MINUS) | (byte == _PLUS))


@inline
def _read_digits(data: np.ndarray, at: int, end: int, value: float) -> tuple[float, int]:
    """Append the digits from `at` on to those of `value`."""
    while at < end and _ZERO <= data[np.uint64(at)] <= _ZERO + 9:
        value = 10 * value + (data[np.uint64(at)] - _ZERO)
        at += 1
    return value, at


@inline
def print_number(out: np.ndarray, at: int, scaled: int, decimals: int) -> int:
    """Print `scaled / 10 ** decimals`, with just that many decimals (at most 18)."""
    if scaled < 0:
        out[np.uint64(at)] = _MINUS
        at += 1
    rest, ten = np.uint64(abs(scaled)), np.uint64(10)  # Unsigned division is the quicker.
    point = at + 1
    while rest >= _WHOLE_POWERS[np.uint64(point - at + decimals)]:
        point += 1
    for place in range(decimals):
        out[np.uint64(point + decimals - place)] = _ZERO + rest % ten
        rest //= ten
    for place in range(point - 1, at - 1, -1):
        out[np.uint64(place)] = _ZERO + rest % ten
        rest //= ten
    if decimals == 0:
        return point
    out[np.uint64(point)] = _POINT
    return point + 1 + decimals
