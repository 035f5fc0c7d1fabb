"""The kernels' hash table, number parser and number printer, against Python's own."""

import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from wfst_asr.base.text.columns import numbers, render
from wfst_asr.base.text.slf_tokens import parse_numbers
from wfst_asr.base.text.token_table import LINE_END, TokenTable, intern

quick = settings(deadline=None, max_examples=60)


def spans(texts):
    ends = np.cumsum([len(text) for text in texts], dtype=np.int32)
    return np.frombuffer(b"".join(texts), np.uint8), np.append(np.int32(0), ends[:-1]), ends


def first_come(texts):
    places = {}
    return [places.setdefault(text, len(places)) for text in texts]


@quick
@given(st.lists(st.binary(max_size=2) | st.sampled_from([b"\0" * 8, b"\0" * 9, b"long enough"]), min_size=1))
def test_spans_are_numbered_as_by_a_dict(texts):
    found, firsts = intern(*spans(texts))
    assert found.tolist() == first_come(texts)
    assert [texts[first] for first in firsts] == list(dict.fromkeys(texts))


def test_tokens_whose_keys_collide_stay_apart_while_the_table_grows():
    # A Thue-Morse string and its complement have the same polynomial hash modulo 2^64.
    one, other = (bytes(b"ab"[(place.bit_count() + flip) % 2] for place in range(2048)) for flip in (0, 1))
    words = [one, other, *(b"word%d" % (number % 7000) for number in range(20000)), other, one]
    table, found = TokenTable.empty().numbered(b" ".join(words) + b"\n")
    assert found.tolist() == [*first_come(words), LINE_END]
    assert table.tokens() == list(dict.fromkeys(words))


@quick
@given(st.lists(st.text("0123456789+-.eE", min_size=1, max_size=6), min_size=1))
def test_numbers_read_as_by_float(texts):
    def expected(text):
        try:
            return float(text)
        except ValueError:
            return math.nan

    texts += ["0e999", "-123456.789012", "1e-400", "1e400"]
    found = parse_numbers(*spans([text.encode() for text in texts]), whole=False)
    assert found == pytest.approx([expected(text) for text in texts], rel=1e-15, abs=1e-300, nan_ok=True)


@quick
@given(st.lists(st.integers(-(10**13), 10**13), min_size=1), st.integers(0, 7))
def test_numbers_print_as_by_format(scaled, decimals):
    values = np.array(scaled) / 10**decimals
    lines = render([numbers("", values, decimals)]).data.tobytes().decode().split()
    expected = [f"{value:.{decimals}f}" for value in values]
    spare = max(decimals - 2, 0)
    assert lines == [text[: max(len(text.rstrip("0")), len(text) - spare)] for text in expected]
