import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.acoustic.htk_reference import content, load, state_scores, worst_error
from tests.acoustic.small_sets import EVERY_MACRO, TRANSP, from_text, random_matrices, random_model
from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.htk.exporting import export_model
from wfst_asr.acoustic.htk.importing import import_model
from wfst_asr.acoustic.htk.naming import PhoneNames
from wfst_asr.acoustic.tied_list import read_tied_list, split_name
from wfst_asr.acoustic.transform_folders import read_transforms, write_transforms
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_config import read_config


def round_trip(model, folder, **options):
    export_model(model, folder, **options)
    return import_model(folder / "MMF", tied_list=folder / "tiedlist", configs=folder / "config")


def assert_same_tokens(ours, theirs):
    tokens = [re.findall(r"<\w+>|[^\s<*]+|\*", re.sub("[\"']", "", text).upper()) for text in (ours, theirs)]
    different = [(a, b) for a, b in zip(*tokens, strict=True) if a != b]
    numbers = np.array(different, float).reshape(-1, 2)
    np.testing.assert_allclose(numbers[:, 0], numbers[:, 1], rtol=1e-5, atol=1e-4)


def assert_same_scores(first, second):
    frames = np.random.default_rng(1).normal(size=(3, first.front_end.dimension))
    for hmm, name in enumerate(second.hmm_names):
        if name == "sp" and name not in first.hmm_names:
            continue
        for ours, theirs in zip(
            first.hmm_states[first.hmm_names.index(name)], second.hmm_states[hmm], strict=True
        ):
            if ours >= 0:
                np.testing.assert_allclose(
                    state_scores(first, ours, frames), state_scores(second, theirs, frames), 1e-4
                )


@pytest.mark.parametrize("name", ["ml", "mono", "streams", "tmix"])
def test_text_sets_come_out_as_they_went_in(shared, tmp_path, name):
    load(shared, name).save(tmp_path / "model")
    assert export_model(Model.load(tmp_path / "model"), tmp_path) == []
    models = shared / "htk/models"
    assert_same_tokens((tmp_path / "MMF").read_text(), content(models / name / "MMF.gz").decode())
    assert content(tmp_path / "tiedlist") == content(models / ("tiedlist.gz" if name == "ml" else "monolist"))


@pytest.mark.parametrize("name", ["streams/MMF.bin", "stc/MMF", "hlda/MMF"])
def test_binary_sets_differ_only_in_rounded_constants(shared, tmp_path, name):
    export_model(load(shared, *name.split("/")), tmp_path, binary=True)
    ours, theirs = (
        re.sub(rb"(?s):\x18....", b"", content(p)) for p in (tmp_path / "MMF", shared / "htk/models" / name)
    )
    assert len(content(tmp_path / "MMF")) == len(content(shared / "htk/models" / name))
    assert ours == theirs


@pytest.mark.parametrize("keep_macros", [True, False])
@pytest.mark.parametrize("name", ["tmix", "stc", "hlda"])
def test_exported_sets_score_as_hvite(shared, tmp_path, name, keep_macros):
    model = load(shared, name)
    again = round_trip(model if keep_macros else replace(model, macros={}), tmp_path, binary=True)
    assert worst_error(shared, name, lambda speaker: again) < 1e-4
    assert np.array_equal(again.context.table, model.context.table)
    assert len(list(tmp_path.iterdir())) == (6 if name == "stc" else 4)


FULL = f"""~o <VECSIZE> 2 <USER> <FULLC> ~i "i" <INVCOVAR> 2 4 2 10 ~u "u" <MEAN> 2 1 2
~h "a" <BEGINHMM> <NUMSTATES> 3 <STATE> 2 <NUMMIXES> 3 <MIXTURE> 1 0.5 ~u "u" ~i "i" <GCONST> 0.092235
<MIXTURE> 2 0.3 <MEAN> 2 3 1 ~i "i" <MIXTURE> 3 0.2 ~u "u" <INVCOVAR> 2 2 -1 3 {TRANSP} <ENDHMM>"""


@pytest.mark.parametrize("text", [EVERY_MACRO, FULL], ids=["macros", "full"])
def test_every_macro_is_kept(tmp_path, text):
    model = from_text(tmp_path, text)
    export_model(round_trip(model, tmp_path / "binary", binary=True), tmp_path / "text")
    assert_same_tokens((tmp_path / "text/MMF").read_text(), text.replace("\\303\\251", "é"))
    # The copies of a macro that couldn't stay tied now differ, so the set has to be laid out anew.
    streams = [
        replace(s, means=s.means + 1, variances=s.variances * (2 + n)) for n, s in enumerate(model.streams)
    ]
    changed = replace(model, streams=tuple(streams))
    assert_same_scores(changed, round_trip(changed, tmp_path / "changed"))


def test_reestimated_numbers_go_into_the_same_macros(shared, tmp_path):
    model, target = load(shared, "mono"), shared / "htk/results/herest/mono/MMF.gz"
    updated = import_model(target, tied_list=shared / "htk/models/monolist")
    export_model(replace(model, streams=updated.streams, transitions=updated.transitions), tmp_path)
    assert_same_tokens((tmp_path / "MMF").read_text(), content(target).decode())


@pytest.mark.parametrize("positions", [1, 4])
@pytest.mark.parametrize("kind", ["monophone", "word-internal", "cross-word"])
def test_own_systems_keep_every_context(tmp_path, kind, positions):
    model = random_model(kind=kind, positions=positions)
    again, names = round_trip(model, tmp_path), PhoneNames(model.context)
    assert again.context.kind == kind

    def hmms(system, words, marked):
        units = [(p, (n == 0) + 2 * (n == len(word) - 1)) for word in words for n, p in enumerate(word)]
        spelled = [p for word in words for p in names.variants(word)[0]] if marked else [p for p, _ in units]
        numbers = [-1, *map(system.context.phones.index, spelled), -1]
        for n, (_, place) in enumerate(units):
            left, phone, right = numbers[n : n + 3]
            if kind == "word-internal":
                left, right = -1 if place & 1 else left, -1 if place & 2 else right
            yield system.hmm_names[system.context.full_table[place, left, phone, right]]

    for words in itertools.product(["a", "bc", "cab", ["sil"]], repeat=3):
        assert list(hmms(again, words, True)) == list(hmms(model, words, False))


@pytest.mark.parametrize("columns", [None, [[4, 0], [1, 2, 5]], [[0, 1, 2, 3], [4, 5]]])
@pytest.mark.parametrize("projected", [False, True])
def test_own_systems_keep_their_scores(tmp_path, columns, projected):
    model, rng = random_model(projected=projected, columns=columns), np.random.default_rng(2)
    assert_same_scores(model, round_trip(model, tmp_path / "plain"))
    classes = BaseClasses.for_model(model, [rng.integers(-1, 2, 24) for _ in model.streams])
    matrices = tuple(random_matrices(rng, 2, stream.dimension) for stream in model.streams)
    adapted = Transform("cmllr", matrices, np.tile([1, 0], (len(matrices), 1)), classes).apply(model)
    assert_same_scores(adapted, round_trip(adapted, tmp_path / "adapted", binary=True))


def test_what_htk_cant_express_is_named(tmp_path):
    model = random_model(positions=4, front_end=FrontEnd(deltas=0, splice=2), projected=True)
    notes = "\n".join(export_model(model, tmp_path))
    assert all(
        words in notes for words in ("splicing", "USER feature files of 65", "word positions", "HDecode")
    )
    assert_same_scores(model, round_trip(model, tmp_path))
    assert "by speaker" in export_model(random_model(front_end=FrontEnd(), projected=True), tmp_path)[0]


@pytest.mark.parametrize("positions", [1, 4])
@pytest.mark.parametrize("kind", ["word-internal", "cross-word"])
def test_each_physical_name_is_a_logical_name_of_the_same_hmm(tmp_path, kind, positions):
    """HVite writes physical names into labels, which HERest then looks up as logical ones."""
    model = random_model(kind=kind, positions=positions)
    model = replace(model, hmm_names=("sil", "sil-a+b", "twin", "twin", "a-c+a", *model.hmm_names[5:]))
    export_model(model, tmp_path)
    listing = read_tied_list(tmp_path / "tiedlist")
    defined = re.findall(r'~h "(.*)"', (tmp_path / "MMF").read_text())
    assert len(set(defined)) == len(defined) and all(listing[name] == name for name in defined)
    parts = list(map(split_name, listing))
    contexts = {context for left, _, right in parts for context in (left, right)}
    assert all(phone in contexts for left, phone, right in parts if left or right)
    # HVite takes any phone that a name has as a context for one, in all words.
    assert any(split_name(name)[0] == "sil" for name in listing) == (kind == "cross-word")


def test_the_list_has_every_model_that_hdecode_asks_for(tmp_path):
    model = random_model()
    model.context.table[:, :, 1] = 5  # The phone b is the same in all contexts.
    again = round_trip(model, tmp_path)
    sides = ["a", "b", "c", "sil"]
    wanted = {f"{left}-{phone}+{right}" for left in sides for phone in "abc" for right in sides}
    assert wanted | {"sil", "sp"} <= read_tied_list(tmp_path / "tiedlist").keys()
    assert again.transitions[again.hmm_transitions[again.hmm_names.index("sp")]][0, -1] > 0.9999


def test_the_configs_suit_audio_feature_files_and_hdecode(tmp_path):
    model = random_model()
    export_model(model, tmp_path)
    audio, features = read_config(tmp_path / "config"), read_config(tmp_path / "features.config")
    assert audio["SOURCEFORMAT"] == "WAV" and "SOURCEFORMAT" not in features
    assert features.items() <= audio.items() and "USEHMODEL" not in features
    rotation = random_matrices(np.random.default_rng(0), 1, 6)[0]
    export_model(Transform.shared("semit", rotation).apply(model), tmp_path)
    assert read_config(tmp_path / "config")["USEHMODEL"] is True


@pytest.mark.parametrize("kind", ["mllrmean", "mllrvar", "mllrcov", "cmllr"])
@pytest.mark.parametrize("semi_tied", [False, True])
def test_transforms_for_htk_fit_the_exported_set_and_read_back(tmp_path, kind, semi_tied):
    model, rng = random_model(projected=True), np.random.default_rng(3)
    first, second, rotation = random_matrices(rng, 3, 6)
    model = Transform.shared("semit", rotation).apply(model) if semi_tied else model
    transform = Transform.shared(kind, first, parent=Transform.shared("cmllr", second))
    folder = tmp_path / "far/away"
    write_transforms({"ann": transform}, folder, htk=True, model=model)
    for system in (model, round_trip(model, tmp_path / "set")):
        assert_same_scores(transform.apply(model), read_transforms(folder, system)["ann"].apply(system))


def test_a_damaged_record_of_the_model_list_is_our_error(tmp_path):
    model = from_text(tmp_path, EVERY_MACRO)
    model.macros["list"] = model.macros["list"][::-1]
    with pytest.raises(WfstAsrError, match="damaged"):
        export_model(model, tmp_path / "out")
