from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from wfst_asr.corpus import Utterance, respell
from wfst_asr.corpus.normalize import normalize


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Don’t,” she said—twice... (well-known)", "Don't she said twice well-known"),
        ("'EM O'CLOCK dogs' 'quoted' ‘curly’", "'EM O'CLOCK dogs' quoted curly"),
        ("<unk> $CLASS, [noise]. </s> !SIL", "<unk> $CLASS [noise] </s> !SIL"),
        ("¿Que\u0301? «да» 你好，世界。 नमस्ते।", "Qué да 你好 世界 नमस्ते"),
        ("3.5 50% - ... C++", "3.5 50% C++"),
    ],
)
def test_words(text, words):
    assert normalize(text) == words.split()


def test_case_leaves_markup_alone():
    assert normalize("été <unk> [Noise]", case="upper") == ["ÉTÉ", "<unk>", "[Noise]"]
    assert normalize("ÉTÉ $NAME", case="lower") == ["été", "$NAME"]


@given(st.text("aB' ’.,-<>[]$é\u0301\n"))
def test_tokens_can_be_normalised_one_by_one(text):
    assert normalize(text) == [word for token in text.split() for word in normalize(token)]


def test_respelling_prefers_what_the_vocabulary_has():
    vocabulary = ["us", "US", "A.", "A", "DON'T", "WELL", "KNOWN", "GO"]
    utterance = Utterance(
        "u", Path("u"), "s", ("US", "us", "a.", "a,", "don’t", "well-known", "'go", "-", "Zed!")
    )
    expected = ("US", "us", "A.", "A", "DON'T", "WELL", "KNOWN", "GO", "Zed")
    assert respell([utterance], vocabulary)[0].words == expected
