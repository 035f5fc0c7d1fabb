import itertools
import random
from pathlib import Path

import pynini
import pytest

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.language.g2p.model import G2p, letter_lexicon
from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.language.ngram import packing as ngram_packing

SYLLABLES = {"ca": "K A", "ci": "S I", "sha": "SH A", "sa": "S A", "xi": "K S I", "ta": "T A", "hi": "H I"}


def made_up(count, seed):
    rng = random.Random(seed)
    words = [rng.choices(list(SYLLABLES), k=rng.randint(1, 5)) for _ in range(count)]
    return Lexicon(Pronunciation("".join(w), tuple(" ".join(map(SYLLABLES.get, w)).split())) for w in words)


@pytest.fixture(scope="module")
def g2p():
    return G2p.train(made_up(400, 0), order=4)


def said(g2p, word):
    return [" ".join(entry.phones) for entry in g2p.pronounce([word]).get(word, ())]


def test_learns_a_regular_spelling(g2p):
    unseen = made_up(200, 1)
    assert g2p.pronounce(unseen) == unseen


@pytest.mark.parametrize("word", ["hcx", "sshi", "iac", "chas"])
def test_search_finds_the_best_graphone_string(g2p, word):
    choices = [[index for index, (letter, _) in enumerate(g2p.graphones) if letter == each] for each in word]
    scores = {}
    for path in itertools.product(*choices):
        phones = tuple(phone for index in path for phone in g2p.graphones[index][1])
        score = g2p.ngrams.word_scores(map(str, path[::-1])).sum()
        scores[phones] = max(score, scores.get(phones, score))
    found = g2p.pronounce([word], variants=3)[word]
    assert [scores[entry.phones] for entry in found] == sorted(scores.values())[::-1][: len(found)]


def test_case_accents_compounds_and_unseen_letters(g2p):
    assert said(g2p, "CÁCI") == said(g2p, "ca-ci") == said(g2p, "ca.ciø") == ["K A S I"]
    for word in ["", "-", "ca2", "слово", "<sa>", "ca" * 1000]:
        assert said(g2p, word) == []


def test_the_transducer_agrees(g2p):
    fst = g2p.to_pynini()
    for word, (entry,) in made_up(20, 2).items():
        letters = pynini.accep(" ".join(word), token_type=fst.input_symbols())
        assert pynini.shortestpath(letters @ fst).string(fst.output_symbols()) == " ".join(entry.phones)


def test_scripts_with_many_phones_to_a_letter_and_pauses():
    sounds = {"山": ("sh", "a", "n"), "光": ("g", "u", "a", "ng"), "一": ("i",)}
    pairs = [Pronunciation(a + b, (*sounds[a], *sounds[b], "sp")) for a in sounds for b in sounds]
    singles = [Pronunciation(letter, phones) for letter, phones in sounds.items()]
    g2p = G2p.train(Lexicon([*pairs, *singles, Pronunciation("<s>", ("sil",))]))
    assert said(g2p, "光一山") == ["g u a ng i sh a n"]
    with pytest.raises(WfstAsrError, match="no word"):
        G2p.train(Lexicon([Pronunciation("<s>", ("sil",))]))


def test_pruned_and_stored(tmp_path):
    g2p = G2p.train(made_up(400, 0), size=100)
    g2p.save(tmp_path / "g2p")
    again = G2p.load(tmp_path / "g2p")
    assert sum(again.ngrams.sizes) == 100
    assert again.pronounce(made_up(50, 1), variants=3) == g2p.pronounce(made_up(50, 1), variants=3)


def test_format_1_still_opens():
    assert said(G2p.load(Path(__file__).parents[1] / "fixtures" / "g2p-1.bin"), "shaxica") == [
        "SH A K S I K A"
    ]


def test_a_damaged_model_is_refused_or_still_safe(tmp_path, g2p):
    rng, refused = random.Random(0), 0
    for _ in range(100):
        tree, name = g2p.to_tree(), rng.choice(["word", "children", "score", "back_off"])
        values = ngram_packing._inflate(tree["ngrams"][name]).copy()
        values[rng.randrange(len(values))] = rng.choice([-1, 0, 5, 2**31 - 1])
        tree["ngrams"][name] = ngram_packing._deflate(values)
        storage.save(tmp_path / "g2p", *G2p.file_format, tree)
        try:
            G2p.load(tmp_path / "g2p").pronounce(SYLLABLES)
        except InputError:
            refused += 1
    assert 20 < refused < 100


def test_letter_lexicon():
    lexicon = letter_lexicon(["L'Été", "<unk>", "--", "हिंदी"])
    assert {word: entries[0].phones for word, entries in lexicon.items()} == {
        "L'Été": tuple("lété"),
        "हिंदी": tuple("हिंदी"),
    }


def test_english_words_held_out(shared):
    lexicon = read_dictionary(shared / "corpora/librispeech/lm/lexicon.txt")
    words = sorted(lexicon)
    random.Random(0).shuffle(words)
    test, train = words[: len(words) // 10], words[len(words) // 10 :]
    guessed = G2p.train(lexicon.subset(train)).pronounce(test)
    right = sum(guessed[word][0].phones in [entry.phones for entry in lexicon[word]] for word in test)
    assert right / len(test) > 0.78


@pytest.mark.parametrize("letter", [" ", "z"])
def test_stored_letters_are_checked(g2p, letter, tmp_path):
    graphones = ((letter, ("A",)), *g2p.graphones[1:])
    storage.save(tmp_path / "model", *G2p.file_format, g2p.to_tree() | {"graphones": graphones})
    with pytest.raises(InputError, match="letters"):
        G2p.load(tmp_path / "model")


def test_turkish_capitals_keep_their_letters_apart():
    sounds = {"KIR": "k 1 r", "KİR": "k i r", "IRK": "1 r k", "İKİ": "i k i", "RIK": "r 1 k"}
    g2p = G2p.train(Lexicon(Pronunciation(word, tuple(phones.split())) for word, phones in sounds.items()))
    found = g2p.pronounce(["kır", "kir", "KIR", "Kİr"])
    assert [found[word][0].phones[1] for word in found] == ["1", "i", "1", "i"]
    assert [entry.phones[1] for entry in letter_lexicon(["KIR", "KİR"]).pronunciations()] == ["ı", "i"]
