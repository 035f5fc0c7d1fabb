import pytest

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.language import Grammar, Lexicon, Pronunciation, fill_slots, train_lm
from wfst_asr.recognizer import Bundle, Transcriber, pronounce
from wfst_asr.recognizer.language import usable


def spelled(*words):
    return Lexicon(Pronunciation(word, (word.lower(),)) for word in words)


def sounds(lexicon):
    return {word: [" ".join(entry.phones) for entry in entries] for word, entries in lexicon.items()}


def test_each_reading_is_a_pronunciation():
    found = pronounce(["101", "Dr.", "50"], spelled("ONE", "OH", "HUNDRED", "DR", "DOCTOR"))
    assert sounds(found) == {"101": ["one hundred one", "one oh one"], "Dr.": ["dr", "doctor"]}
    assert found["101"][0].probability == 1 > found["101"][1].probability


def test_english_number_words_are_guessed_only_for_an_english_lexicon():
    def guess(words):
        return spelled(*filter(str.isalpha, words))

    assert not pronounce(["50"], spelled("un", "deux", "six"), guess)
    assert sounds(pronounce(["50"], spelled("one", "two", "six"), guess))["50"][0] == "fifty"


def test_turkish_letters_stay_apart():
    lexicon = Lexicon([Pronunciation("KIR", ("1",)), Pronunciation("KİR", ("i",))])
    assert sounds(pronounce(["kir", "kır"], lexicon)) == {"kir": ["i"], "kır": ["1"]}


@pytest.fixture(scope="module")
def english():
    bundle = Bundle.english()
    words = ("CALL", "ANN", "WORK", "ROOM", "ONE", "OH")
    return Lexicon(entry for word in words for entry in bundle.lexicon[word]), bundle.model.hmms


def contacts(*names, command="call <contact>"):
    return fill_slots(Grammar.from_jsgf(f"public <a> = {command};"), {"contact": Grammar.from_phrases(names)})


def test_a_slot_entry_that_cannot_be_pronounced_is_named_and_left_out(english, caplog):
    grammar = contacts("Room 101", "Ann - work", "Ann 李 work")
    lexicon = usable(grammar, *english)
    assert "contact: Ann 李 work (no pronunciation for 李)" in caplog.text
    assert set(grammar.acceptor.restricted_to(lexicon).used_words()) == {
        "call",
        "Room",
        "101",
        "Ann",
        "-",
        "work",
    }


@pytest.mark.parametrize("grammar", [contacts("Ann", "李", command="李 <contact>"), contacts("李")])
def test_a_grammar_cannot_lose_its_own_words_or_a_whole_slot(english, grammar):
    with pytest.raises(WfstAsrError, match=r"without a pronunciation.*\n.*李"):
        usable(grammar, *english)


def test_an_lm_matches_the_dictionary_in_any_letter_case(english):
    assert set(usable(train_lm(["call Ann"]), *english)) == {"call", "Ann"}


def test_the_audio_picks_a_reading_and_the_result_keeps_the_token(shared):
    utterances = read_corpus(shared / "corpora/librispeech/dev-clean-1h")
    utterance = next(each for each in utterances if " ".join(each.words).endswith("EIGHTEEN THIRTY NINE"))
    years = contacts(
        "1829", "1839", "1939", "39", "李", command=f"{' '.join(utterance.words[:-3])} <contact>"
    )
    [result] = Transcriber(years).transcribe([utterance], adapt=False)
    assert result.transcript.slots == {"contact": "1839"} and result.transcript.words[-1] == "1839"
