import json
from dataclasses import replace

import numpy as np
import pytest

from tests.recognizer.htk_systems import imported, mlf_rows
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.experiment.evaluation import load_output, load_system
from wfst_asr.language import Grammar, Lexicon, NgramModel, Pronunciation
from wfst_asr.lattice import Lattice, read
from wfst_asr.recognizer import (
    AcousticRescore,
    Audio,
    Consensus,
    Decode,
    LatticeDecoder,
    Recognizer,
    Step,
    System,
    marked,
    within,
)
from wfst_asr.recognizer.passes.tags_and_slots import Interpreter
from wfst_asr.search.beam.decoder import NO_PRUNING


def scores_of(demo, utterance, folder):
    front_end = demo.recognizer.model.front_end
    return demo.recognizer.model.scores(
        Audio(demo.dev, folder).features(front_end).load(utterance, front_end)
    )


def test_a_larger_lm_gains_and_confidences_tell_something(demo):
    errors = {name: system["errors"] for name, system in demo.results.items()}
    assert max(errors["rescored"], errors["consensus"], errors["both"], errors["cnc"]) < 0.8 * errors["si"]
    assert demo.results["consensus"]["normalized_cross_entropy"] > 0


def test_the_stored_system_repeats_the_recipes_words(demo):
    results = System.load(demo.out / "recognizer").decode(demo.dev)
    assert {each.name: each.words for each, _ in results} == load_output(demo.folders["both"], "dev").words()


def test_steps_share_what_they_have_in_common(demo, tmp_path):
    steps = [Step(name, Decode(Recognizer.from_tree(demo.recognizer.to_tree()))) for name in "abc"]
    System(tuple(steps)).save(tmp_path / "three")
    demo.recognizer.save(tmp_path / "one")
    more = (tmp_path / "three").stat().st_size - (tmp_path / "one").stat().st_size
    assert more < (tmp_path / "one").stat().st_size
    loaded = System.load(tmp_path / "three").recognizers
    assert [np.array_equal(each.graph.arcs, demo.recognizer.graph.arcs) for each in loaded.values()] == [
        True
    ] * 3


def test_acoustic_rescoring_keeps_each_words_lm_score(demo):
    lm = NgramModel.load(demo.folders["big"] / "lm")
    for lattice in load_output(demo.folders["other"], "dev").lattices.values():
        for path in lattice.nbest(5):
            spoken = [segment.lm for segment in path.segments if not segment.silent]
            expected = lm.word_scores(path.words)
            assert spoken == pytest.approx(expected[:-1], abs=2e-3)
            assert sum(segment.lm for segment in path.segments) == pytest.approx(expected.sum(), abs=2e-3)


def test_each_path_scores_as_it_does_when_decoded_alone(demo, tmp_path):
    recognizer, utterance = demo.recognizer, demo.dev[0]
    scores = scores_of(demo, utterance, tmp_path)
    given = load_output(demo.folders["si"], "dev").lattices[utterance.name]
    decoder = LatticeDecoder(recognizer.model, recognizer.lexicon, scales=recognizer.scales)
    untimed = given.replace(times=0 * given.times, acoustic=0)
    for lattice in (given, untimed):
        for path in decoder.decode(lattice, scores).nbest(3):
            alone = Recognizer.compile(
                recognizer.model, recognizer.lexicon, Grammar.from_phrases([path.words]), beams=NO_PRUNING
            )
            expected = alone.decode_scores(scores).transcript.segments
            assert sum(s.acoustic for s in path.segments) == pytest.approx(
                sum(s.acoustic for s in expected), abs=0.1
            )


def test_wrong_times_and_unknown_words_are_survived(demo, tmp_path, caplog):
    recognizer, utterance = demo.recognizer, demo.dev[1]
    scores, decoder = (
        scores_of(demo, utterance, tmp_path),
        LatticeDecoder(recognizer.model, recognizer.lexicon),
    )
    sentence = Lattice.from_words(utterance.words)
    right = decoder.decode(sentence, scores).best()
    times = np.minimum(np.arange(sentence.node_count), 5) * 100_000
    times[-1] = scores.frame_count * 100_000
    assert decoder.decode(sentence.replace(times=times), scores).best().score == pytest.approx(right.score)
    with pytest.raises(WfstAsrError, match="such as zebra"):
        decoder.decode(Lattice.from_words("the zebra"), scores)
    with pytest.raises(WfstAsrError, match="no path"):
        decoder.decode(sentence, Scores.given(scores.matrix(0, 5)))


def test_an_utterance_without_a_lattice_is_named_and_the_others_go_on(demo):
    lattices = {demo.dev[0].name: Lattice.from_words("the cat")}
    first, second = within(System.of(demo.recognizer), lattices).decode(demo.dev[:2])
    assert (first.transcript.words, first.transcript.problem) == (("the", "cat"), None)
    assert (second.transcript.words, second.transcript.problem) == ((), "there is no lattice of it")


def test_marks_fill_each_link_and_change_no_words(cli, demo, tmp_path):
    demo.recognizer.save(tmp_path / "recognizer")
    arguments = "decode", tmp_path / "recognizer", demo.dev[0].path
    status, out, _ = cli(*arguments, "--marks", "--lattices", tmp_path / "a.lats")
    lattice = read(tmp_path / "a.lats")
    assert (status, out) == cli(*arguments)[:2] and lattice.best().words == tuple(out.split()[1:])
    durations = np.bincount(lattice.marks.links(), lattice.marks.duration, lattice.link_count)
    assert np.array_equal(durations, lattice.times[lattice.target] - lattice.times[lattice.source])
    assert cli(*arguments, "--marks").status == 2
    with pytest.raises(WfstAsrError, match="several models"):
        marked(load_system(demo.folders["both"]))


def test_tags_slots_and_rejection_pass_through_later_passes(cli, demo, tmp_path):
    said, other = demo.dev[0], demo.dev[1]
    first, *rest = said.words
    text = f"#JSGF V1.0; grammar g; public <a> = <who> {' '.join(rest)} {{told}} | the cat;"
    (tmp_path / "g.jsgf").write_text(text)
    (tmp_path / "who.txt").write_text(f"{first}\nsam\n")
    files = "--model", demo.folders["tri"] / "model", "--dict", demo.out / "lexicon.txt"
    slot = "--slot", f"who={tmp_path / 'who.txt'}"
    assert cli("compile", *files, "--grammar", tmp_path / "g.jsgf", *slot, "-o", tmp_path / "r").status == 0
    recognizer = Recognizer.load(tmp_path / "r")
    again = AcousticRescore(recognizer.model, recognizer.lexicon)
    steps = Step("a", Decode(recognizer)), Step("b", again, ("a",)), Step("c", Consensus(), ("b",))
    System(steps).save(tmp_path / "system")
    for system in ("r", "system"):
        status, *_ = cli(
            "decode", tmp_path / system, said.path, other.path, "--reject", "-o", tmp_path / "o.json"
        )
        good, bad = json.loads((tmp_path / "o.json").read_text())
        assert (status, good["tags"], good["slots"], good["rejected"]) == (0, ["told"], {"who": first}, False)
        assert (bad["words"], bad["tags"], bad["slots"], bad["rejected"]) == ([], [], {}, True)


def test_a_later_passs_words_are_parsed_anew_and_must_be_a_sentence():
    grammar = Grammar.from_jsgf("#JSGF V1.0; grammar g; public <a> = A B {first} | C D {second};")
    interpreter = Interpreter(grammar, Lexicon([Pronunciation("D", ("d",), output="dee")]))

    def saying(text):
        return Transcript("u", tuple(map(Segment, text.split())))

    searched = replace(saying("A B"), tags=("first",))
    assert interpreter.interpret(searched, [(saying("C dee"), None)]).tags == ("second",)
    assert interpreter.interpret(searched, [(saying("A dee"), None)]) == searched
    fallen_back = interpreter.interpret(searched, [(saying("A dee"), Lattice.from_words("C dee"))])
    assert (fallen_back.words, fallen_back.tags) == (("C", "dee"), ("second",))


def test_decoding_within_htks_cyclic_lattices_gives_hdecodes_words_and_scores(cli, shared, systems, tmp_path):
    htk, model = shared / "htk", imported(cli, shared, "ml", systems)
    options = "--dict", htk / "dict/hdecode.dict", "--lm", htk / "lm/bigram.arpa", "--word-penalty", -30
    assert cli("compile", "--model", model, *options, "-o", tmp_path / "r").status == 0
    names = {path.name.split(".")[0] for path in (htk / "lattices/det").iterdir()}
    audio = [path for path in (shared / "corpora/an4").rglob("*.flac") if path.stem in names]
    assert (
        cli(
            "decode", tmp_path / "r", *audio, "--within", htk / "lattices/det", "-o", tmp_path / "o.mlf"
        ).status
        == 0
    )
    ours, theirs = mlf_rows(tmp_path / "o.mlf"), mlf_rows(htk / "results/decode/ml.detlattice.mlf")
    assert len(ours) == 20
    for name, rows in ours.items():
        assert [row[2] for row in rows] == [row[2] for row in theirs[name]]
        # HDecode ends some words early, and gives the rest of their score to the next.
        assert rows[0][0] == theirs[name][0][0]
    pairs = [pair for name, rows in ours.items() for pair in zip(rows[:-1], theirs[name], strict=False)]
    assert np.mean([a[:2] == b[:2] and abs(a[3] - b[3]) < 0.5 for a, b in pairs]) > 0.8
