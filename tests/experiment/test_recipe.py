"""Reading recipes, settings and sweeps."""

import contextlib
import random

import pytest

from tests.experiment.small import RECIPE
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.experiment.recipe import bundled_recipes, read_recipe, stage_types
from wfst_asr.experiment.sweeps import parse_setting, read_sweep, sweep


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "base.toml").write_text(RECIPE)
    return tmp_path / "base.toml"


@pytest.mark.parametrize("name", bundled_recipes())
def test_bundled_recipes_are_valid_and_end_in_a_pass(name):
    assert "output" in list(read_recipe(name).stages.values())[-1].makes


def test_a_file_from_windows_reads_the_same(recipe):
    (other := recipe.with_name("other.toml")).write_bytes(RECIPE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_recipe(other).stages == read_recipe(recipe).stages


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("states = 150", "stats = 150", "[tri] stats: there is no such option; did you mean states?"),
        ("states = 150", "", "[tri] states: this option must be given"),
        ("states = 150", "states = 0", "[tri] states: input should be greater than or equal to 1, not 0"),
        ('file = "lexicon.txt"', "file = 3", "[lexicon] file: input is not a valid path"),
        ('"triphones"', '"triphone"', "did you mean triphones?"),
        ("[features]", "[features]\nfront_end = { filter = 3 }", "[features] front_end: a front end has no"),
        ("[features]", "", "[mono] needs an earlier stage that makes its features"),
        ("[si]", '[si]\nafter = "trii"', "[si] names trii, which is no earlier stage; did you mean tri?"),
        ("[si]", '[si]\nuse = { lm = "tri" }', "[si] can't use tri as its lm"),
        ("[si]", '["../si"]', "can't name a stage"),
        ("[si]", "[si", "line"),
        ("[si]", '[si]\nuse = { lm = "" }', "[si] names nothing, which is no earlier stage"),
        ("[si]", "[consensus]\nsharpness = 1e-9\n[si]", "[consensus] sharpness: input should be greater"),
        ("[si]", '[sat]\ncontext = "word-internal"\n[si]', "[sat] `context` has no effect unless `states`"),
        ("[tri]", "states_of = { a = 0 }\n[tri]", "[mono] states_of: a phone has from 1 to 100"),
        ("[corpus]", 'extends = "nothing"\n[corpus]', "extends: nothing is neither a file"),
        ("[corpus]", 'extends = "base.toml"\n[corpus]', "in a circle"),
        (RECIPE, "", "no stages"),
    ],
)
def test_errors_name_the_file_stage_and_option(recipe, old, new, message):
    recipe.write_text(RECIPE.replace(old, new))
    with pytest.raises(WfstAsrError) as error:
        read_recipe(recipe)
    assert str(error.value).startswith(f"{recipe}: ") and message in str(error.value)


def test_a_recipe_extends_another_up_to_a_stage(recipe):
    child = recipe.with_name("child.toml")
    child.write_text(
        'extends = "base.toml:si"\n[tri]\nstates = 9\n[lm]\ntype = "grammar"\njsgf = "x"\n[more]\ntype = "ml"'
    )
    stages = read_recipe(child).stages
    assert list(stages) == ["corpus", "lexicon", "lm", "features", "mono", "tri", "si", "more"]
    assert (stages["tri"].states, stages["tri"].gaussians, stages["lm"].type) == (9, 200, "grammar")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("si.beam=100", [100]),
        ("si.beam=100,150", [100, 150]),
        ("si.beam = [100, 1.5e2]", [100, 150]),
        ("si.tune=true,false", [True, False]),
        ("tri.context=cross-word,word-internal", ["cross-word", "word-internal"]),
        ("tri.context=[cross-word, 'word-internal']", ["cross-word", "word-internal"]),
        ("tri.lda=none,40", [None, 40]),
        ("lm.text=none", [[]]),
        ("lm.text=[none,[a.txt]]", [[], ["a.txt"]]),
        ("corpus.test=none", [[]]),
        ("features.front_end.high_hz=none,4000", [None, 4000]),
        ("si.use=none", [{}]),
        ("features.front_end.mean_norm=none,speaker", ["none", "speaker"]),
        ("features.front_end={kind='plp', deltas=1}", [{"kind": "plp", "deltas": 1}]),
        ("features.speeds=[0.9,1.1]", [[0.9, 1.1]]),
        ("features.speeds=[[1],[0.9,1.1]]", [[1], [0.9, 1.1]]),
        ("corpus.train=train-clean-5", ["train-clean-5"]),
        ("corpus.train=[a,b]", [["a", "b"]]),
        ("corpus.train=[[a],[a,b]]", [["a"], ["a", "b"]]),
        ("corpus.equivalent=[[O,OH]]", [[["O", "OH"]]]),
        ("corpus.equivalent=[]", [[]]),
        ("corpus.speakers=*-%%%%*", ["*-%%%%*"]),
        ('lm.file="a,b.arpa"', ["a,b.arpa"]),
        ("lm.file=/my données/3.arpa.gz", ["/my données/3.arpa.gz"]),
        ("lm.file=C:\\lm\\3.arpa", ["C:\\lm\\3.arpa"]),
        ("mono.silence=", [""]),
    ],
)
def test_a_list_sweeps_only_if_the_option_cannot_take_it(recipe, text, values):
    assert parse_setting(text, stage_types(recipe))[1] == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("si.beam", "STAGE.OPTION=VALUE"),
        ("beam=3", "one of the stages corpus, lexicon"),
        ("features.speeds=0.9,1.1", "takes a list"),
        ("si.beam=[]", "at least one value"),
        ("si.beam=100,wide", r"\[si\] beam"),
        ("si.beam=" + "1," * 1001, "from 1 to 1000 combinations"),
    ],
    ids=range(6),
)
def test_bad_settings_are_refused(recipe, text, message):
    with pytest.raises(WfstAsrError, match=message):
        read_sweep(recipe, [text])


def test_a_sweep_has_every_combination_from_a_file_or_from_python(recipe):
    from_file = read_sweep(recipe, ["tri.states=10,20", "si.beam=[1,2]", "lm.order=1"])
    from_python = sweep(read_recipe(recipe), {"tri.states": [10, 20], "si.beam": [1, 2], "lm.order": [1]})
    assert from_file == from_python
    assert [(r.stages["tri"].states, r.stages["si"].beam) for r in from_file] == [
        (10, 1),
        (10, 2),
        (20, 1),
        (20, 2),
    ]
    assert from_file[1].varied == {"tri.states": 10, "si.beam": 2}


def test_mutated_recipes_and_settings_parse_or_raise_our_error(recipe):
    generator = random.Random(0)
    pieces = [
        *"[]{}=,.\"'\n-1e\\\0",
        "nan",
        "type",
        "extends='",
        "corpus_folder='~",
        "after=",
        "[[",
        "9" * 5000,
    ]

    def mutated(text):
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(text) + 1)
            text = text[:at] + generator.choice(pieces) + text[at + generator.randrange(3) :]
        return text

    read = 0
    for trial in range(600):
        recipe.write_text(mutated(RECIPE) if trial % 2 else RECIPE)
        with contextlib.suppress(WfstAsrError):
            read += bool(
                read_sweep(recipe, [] if trial % 2 else [mutated("features.speeds=[[1],[0.9,1.1]]")])
            )
    assert 0 < read < 600
