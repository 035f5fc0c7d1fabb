import pytest
from hypothesis import given, strategies as st

from wfst_asr.base.errors import InputError
from wfst_asr.base.text.htk_strings import quote, split_fields


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (r"""'EM \'TIS O'CLOCK""", ["'EM", "'TIS", "O'CLOCK"]),
        (r""" "NEW YORK" '"QUOTE' a\ b """, ["NEW YORK", '"QUOTE', "a b"]),
        (r"caf\303\251 \\101 r" + "\\", ["café", r"\101", "r\\"]),
    ],
)
def test_fields(line, fields):
    assert split_fields(line) == fields


@given(st.lists(st.text("ab '\"\\013\n\t\u00a0é字") | st.text()))
def test_quoted_text_comes_back(texts):
    assert split_fields(" ".join(map(quote, texts))) == texts


def test_escapes_of_another_encoding_are_named():
    with pytest.raises(InputError, match=r"a\.dict:3: .*not UTF-8"):
        split_fields(r"caf\351", "a.dict", 3)
