from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from wfst_asr.corpus import Utterance, respell
from wfst_asr.corpus.normalize import case_folder, fold, is_unspaced, normalize, speller


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Don’t,” she said—twice... (well-known)", "Don't she said twice well-known"),
        ("'EM O'CLOCK dogs' 'quoted' ‘curly’", "'EM O'CLOCK dogs' quoted curly"),
        ("<unk> $CLASS, [noise]. </s> !SIL", "<unk> $CLASS [noise] </s> !SIL"),
        ("¿Que\u0301? «да» 你好，世界。 नमस्ते।", "Qué да 你好 世界 नमस्ते"),
        ("voit,c'est fini.Alors?oui(non)so[noise],x", "voit c'est fini Alors oui non so [noise] x"),
        ("1,000 10:30 U.S.A. Ph.D example.com نعم،لا", "1,000 10:30 U.S.A Ph.D example.com نعم لا"),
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


def test_turkish_letters_stay_apart():
    assert fold("İki") == fold("I\u0307ki") == fold("iki") and fold("kır") != fold("kir")
    folded = case_folder(["ışık", "kır", "I", "Işık"])
    assert [folded(word) for word in ("Işık", "IŞIK", "KIR", "KİR", "I")] == [
        "ışık",
        "ışık",
        "kır",
        "kir",
        "i",
    ]
    assert normalize("İki Işık It", case="lower") == ["iki", "ışık", "it"]


@pytest.mark.parametrize(
    ("vocabulary", "text", "words"),
    [
        (
            "l' homme qu' est ce aujourd'hui",
            "L’homme qu'est-ce Aujourd'hui l'eau",
            "l' homme qu' est ce aujourd'hui l' eau",
        ),
        ("john 's ross' s", "John's Ross's", "john 's Ross's"),
        ("kir kır", "KIR KİR Kır", "kır kir kır"),
        ("KIR KİR", "kır kir", "KIR KİR"),
        ("kir", "kır", "kır"),
        ("cafe\u0301", "Café,", "cafe\u0301"),
        ("你 好 世界 世 GPU", "你好吗，gpu世界。", "你 好 吗 GPU 世界"),
        ("", "世界", "世界"),
    ],
)
def test_spelling(vocabulary, text, words):
    spell = speller(vocabulary.split())
    assert [word for token in text.split() for word in spell(token)] == words.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("你好|再见", True),
        ("我用GPU训练模型 ok|今天天气很好", True),
        ("你好 世界|今天 很 好", False),
        ("a b c 你好", False),
    ],
)
def test_text_without_spaces_is_told_from_text_cut_into_words(text, expected):
    assert is_unspaced(line.split() for line in text.split("|")) == expected
