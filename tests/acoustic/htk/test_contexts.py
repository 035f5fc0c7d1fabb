import contextlib

import numpy as np
import pytest

from tests.acoustic.htk_reference import content, load
from tests.acoustic.small_sets import TRANSP, from_text, mutations, named_set
from wfst_asr.acoustic.htk.exporting import export_model
from wfst_asr.acoustic.htk.importing import import_model
from wfst_asr.acoustic.questions import Question, read_questions, write_questions
from wfst_asr.acoustic.tied_list import read_tied_list
from wfst_asr.base.errors import InputError, WfstAsrError


def lookup(model, left, phone, right):
    index = [model.context.phones.index(name) if name else -1 for name in (left, phone, right)]
    hmm = model.context.full_table[0, *index]
    return model.hmm_names[hmm] if hmm >= 0 else None


def test_the_table_is_the_tied_list(shared):
    model = load(shared, "ml")
    for line in content(shared / "htk/models/tiedlist.gz").decode().splitlines()[::37]:
        if "-" in line:
            assert lookup(model, *line.split()[0].replace("+", "-").split("-")) == line.split()[-1]
    assert lookup(model, None, "aa", None) == lookup(model, "sil", "aa", "sil")


def test_trees_give_the_states_that_hhed_gave(shared, tmp_path):
    models, full = shared / "htk/models", load(shared, "ml")
    grown = import_model(models / "ml/MMF.bin", trees=models / "trees")
    assert grown.context.kind == "cross-word"
    np.testing.assert_array_equal(grown.hmm_states[grown.context.table], full.hmm_states[full.context.table])


def test_cross_word_with_other_names(tmp_path):
    model = named_set(tmp_path, "Q-a+Q a-a+Q a+Q Q-a+a Q gap noise", tee=["gap"])
    assert model.context.kind == "cross-word"
    assert (model.context.silence.phone, model.context.silence.short_pause) == ("Q", "gap")
    assert lookup(model, None, "a", "Q") == lookup(model, None, "a", None) == "a+Q"
    assert lookup(model, None, "a", "a") == "Q-a+a"
    assert lookup(model, "noise", "a", "noise") == "Q-a+Q"
    assert lookup(model, "a", "noise", "a") == "noise"
    assert lookup(model, "a", "a", "a") is None


def test_word_internal(tmp_path):
    model = named_set(tmp_path, "a+b a-b a-b+a b-a a sil sp noise", tee=["sp"])
    assert (model.context.kind, model.context.table.shape) == ("word-internal", (1, 6, 5, 6))
    assert lookup(model, None, "a", "b") == lookup(model, "noise", "a", "b") == "a+b"
    assert lookup(model, "a", "b", None) == "a-b"
    assert lookup(model, "a", "b", "a") == "a-b+a"
    assert lookup(model, None, "a", None) == lookup(model, "a", "a", "a") == "a"
    assert lookup(model, None, "b", None) is None


@pytest.mark.parametrize(
    ("names", "kind", "shape", "context", "expected"),
    [
        ("sil-a a-a sil", "cross-word", (1, 3, 2, 1), (None, "a", "a"), "sil-a"),
        ("a+a a b+a sil", "word-internal", (1, 1, 3, 4), ("a", "a", None), "a"),
    ],
)
def test_biphones(tmp_path, names, kind, shape, context, expected):
    model = named_set(tmp_path, names)
    assert (model.context.kind, model.context.table.shape) == (kind, shape)
    assert lookup(model, *context) == expected


def test_a_noise_model_is_no_short_pause(tmp_path):
    assert named_set(tmp_path, "sil-a+sil sil noise").context.silence.short_pause is None


def test_a_rare_phone_is_no_pause(tmp_path):
    context = named_set(tmp_path, "a+oy oy-a oy sil").context
    assert (context.kind, context.silence.phone) == ("word-internal", "sil")


def test_the_dictionary_and_options_have_a_say(tmp_path):
    assert named_set(tmp_path, "a b z").context.silence.phone is None
    assert (
        named_set(tmp_path, "a b z", pronunciations=[("z",), ("z",), ("a", "b")]).context.silence.phone == "z"
    )
    silence = named_set(tmp_path, "a sil sp", tee=["sp"], pause="a", short_pause="none").context.silence
    assert (silence.phone, silence.short_pause, silence.required_at_ends) == ("a", None, True)
    assert named_set(tmp_path, "a+b a-b", pronunciations=[("a+b", "a-b")]).context.phones == ("a+b", "a-b")
    assert named_set(tmp_path, "twenty-one sil", context="monophone").context.phones == ("sil", "twenty-one")
    (tmp_path / "cfg").write_text("FORCECXTEXP = T\nHNET: ALLOWXWRDEXP = F\n")
    assert named_set(tmp_path, "sil-a+sil a+a sil", configs=tmp_path / "cfg").context.kind == "word-internal"
    with pytest.raises(WfstAsrError, match="no context-independent model named x"):
        named_set(tmp_path, "a", pause="x")


BOTH = "sil a b a+b a-b"
ALL_KINDS = f"{BOTH} sil-a+b a-b+sil"


@pytest.mark.parametrize(
    ("names", "config", "words", "kind"),
    [
        (BOTH, "", [], "monophone"),
        (BOTH, "ALLOWXWRDEXP = T", [("a", "b")], "monophone"),
        (BOTH, "FORCECXTEXP = T", [], "word-internal"),
        ("sil a a+b a-b", "", [], "word-internal"),
        ("sil a a+b a-b", "", [("a", "a")], "monophone"),
        (ALL_KINDS, "FORCECXTEXP = T", [], "word-internal"),
        (ALL_KINDS, "FORCECXTEXP = T\nALLOWXWRDEXP = T", [], "cross-word"),
        (ALL_KINDS, "HDECODE: USEHMODEL = T", [], "cross-word"),
        ("sil a+b a-b sil-a+b a-b+sil", "ALLOWXWRDEXP = T", [("a", "b")], "word-internal"),
        ("sil a+b sil-a+b a-b+sil", "ALLOWXWRDEXP = T", [("a", "b")], "cross-word"),
    ],
)
def test_contexts_are_expanded_where_hvite_would(tmp_path, caplog, names, config, words, kind):
    (tmp_path / "cfg").write_text(config)
    assert named_set(tmp_path, names, configs=tmp_path / "cfg", pronunciations=words).context.kind == kind
    assert ("FORCECXTEXP is not set" in caplog.text) == (kind == "monophone")


TREES = """QS 'L' { "b-*" }
QS 'Odd' { "*+?",
  "none" }
a[2]
{
  0 'L' -1 "s1"
 -1 'Odd' "s2" "s3"
}
b[2]
  "s1"
"""


def with_trees(folder, trees):
    states = "".join(f'~s "s{n}" <MEAN> 1 {n} <VARIANCE> 1 1\n' for n in (1, 2, 3))
    hmm = '~h "{}" <BEGINHMM> <NUMSTATES> 3 <STATE> 2 ~s "s{}" ' + TRANSP + " <ENDHMM>\n"
    (folder / "trees").write_bytes(trees)
    text = "~o <VECSIZE> 1 <USER>\n" + states + hmm.format("a+b", 3) + hmm.format("a-b", 1)
    return from_text(folder, text, trees=folder / "trees")


def test_trees_make_new_models_which_export(tmp_path):
    export_model(with_trees(tmp_path, TREES.encode()), tmp_path / "out")
    model = import_model(
        tmp_path / "out/MMF", tied_list=tmp_path / "out/tiedlist", configs=tmp_path / "out/config"
    )
    states = model.hmm_states[model.context.table[0, :, 0], 0] + 1
    assert states.tolist() == [[3, 3, 2], [1, 1, 1], [3, 3, 2]]


def test_damaged_trees_parse_or_raise_our_error(tmp_path):
    with pytest.raises(InputError, match="don't form a tree"):
        with_trees(tmp_path, TREES.replace('"s2"', "0").encode())
    for data in mutations(TREES.encode(), 300):
        with contextlib.suppress(WfstAsrError):
            with_trees(tmp_path, data)


def test_questions(shared, tmp_path):
    questions = read_questions(shared / "htk/edit/tree.hed")
    assert questions == read_questions(shared / "htk/models/questions.hed")
    assert Question("L_CentralV", "left", ("ah", "er")) in questions
    questions.append(Question.from_patterns("it's mixed", ["a?-*", "*+{"]))
    write_questions(questions, tmp_path / "q")
    assert read_questions(tmp_path / "q") == questions
    assert questions[-1].phones_on("left", ["aa", "a", "{"]) == ("aa",)
    assert questions[-1].phones_on("right", ["aa", "a", "{"]) == ("{",)


def test_tied_lists(tmp_path):
    path = tmp_path / "list"
    path.write_bytes(b'\xef\xbb\xbfa\r\n\r\n"b c"\ta\r\n')
    assert read_tied_list(path) == {"a": "a", "b c": "a"}
    with pytest.raises(InputError, match="list:1: no model file defines the HMM a"):
        read_tied_list(path, {"b"})
    for data in mutations(path.read_bytes(), 100):
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            read_tied_list(path)
