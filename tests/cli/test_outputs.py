"""No output of any command replaces a file that the command reads, and each is refused before the work.

In `USES`, `>NAME` is an output file, and `>FOLDER/NAME` an output folder with a file that the command writes
there. Every other word that names something in the `inputs` folder is read, with all that it holds or lists.
"""

import inspect
import shutil
from itertools import count, product, takewhile
from pathlib import Path

import numpy as np
import pynini
import pytest
import soundfile
import typer

from tests.experiment.small import DEMO
from wfst_asr import lattice as formats
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.htk.exporting import export_model
from wfst_asr.base import files, parallel
from wfst_asr.cli.common import output_parameters
from wfst_asr.cli.main import app
from wfst_asr.graph.compiler import Compiler

STORED = Path(__file__).parents[1] / "stored/v1"

GRAMMAR = "main.jsgf --slot names=phrases"
SYSTEM = "--model model --dict dict"
SPEECH = "--transcripts words.trn --speakers speakers --transforms transforms"
RESULTS = "-o >out.ctm --lattices >lattices/u.lat"
USES = f"""
transcribe labelled --grammar {GRAMMAR} --dict english.dict --speakers speakers --cache cache {RESULTS}
transcribe referenced --lm lm.bin --verbalizer written.fst -o >out.txt --lattices >out.lats
transcribe audio.scp --model model --dict dict --grammar words.att --symbols words.syms -o >out.json
compile {SYSTEM} --lm lm.bin --add-dict dict --add-words vocabulary --g2p g2p -o >out --fsts >fsts/HCLG.fst
compile {SYSTEM} --grammar {GRAMMAR} --verbalizer written.fst -o >out --fsts >fsts/search.fst
compile {SYSTEM} --grammar words.att --symbols words.syms -o >out
compile --units units --frame-ms 20 -o >out
decode recognizer kaldi --within lats --transforms transforms {RESULTS}
decode recognizer audio.scp --speakers speakers -o >out.mlf --lattices >out.llf
align labelled {SYSTEM} --g2p g2p --verbalizer written.fst -o >out.TextGrid
align labelled --units units --frame-ms 20 -o >out.json
align referenced {SYSTEM} -o >out.txt
align audio.scp {SYSTEM} {SPEECH} -o >out.ctm
features kaldi -C htk/config --speakers speakers -o >features/u.htk
features audio.scp --model model -o >features/u.htk
adapt audio.scp {SYSTEM} {SPEECH} --unadapted model -o >out/dev01.transform
adapt kaldi {SYSTEM} --lattices lats -C adapt.config --htk -o >out/dev01.cmllr
train audio.scp {SYSTEM} {SPEECH} --criterion mmi --prior model --lm lm.bin -o >out
train kaldi {SYSTEM} -C mmi.config --lattices lats --numerators lats.scp -o >out
train kaldi {SYSTEM} --criterion mpe --save-lattices >saved/index.safetensors -o >out
run recipe.toml --corpus kaldi --out >experiment/lexicon.txt
init two --dict dict --force -o >out.toml
init two.scp --transcripts words.trn --speakers speakers --force -o >out.toml
report finished -o >out.html
lm train phrases --verbalizer written.fst --vocab vocabulary --smoothing witten-bell -o >out.arpa
lm prune lm.bin --size 100 -o >out.bin
lm mix lm.bin lm.bin --tune phrases -o >out.arpa.gz
lm add lm.bin vocabulary -o >out.arpa
lm compile lm.bin -o >out.fst
g2p train dict --order 1 -o >out
g2p apply vocabulary --model g2p --dict dict -o >out
grammar compile {GRAMMAR} -o >out.grammar
grammar compile words.att --symbols words.syms -o >out.fst
grammar draw {GRAMMAR} -o >out.dot
grammar draw words.att --symbols words.syms -o >out.dot
model import htk/MMF --list htk/tiedlist --config htk/config --dict dict -o >out
model export model --dict dict -o >out/MMF
model export model --dict dict -o >out/dict
lattice prune lats --beam 5 -o >out/u.lat
lattice determinize lats.scp --dict dict -o >out.lats
lattice rescore lats --lm lm.bin --dict dict -o >out.llf
lattice rescore lats.scp --grammar phrases -o >out/u.lat
lattice convert lats --map map --words words.syms --list names.scp --dict dict -o >out.ark
lattice posteriors lats.scp --suffix .lat.gz -o >out/u.lat.gz
lattice align lats --reference labelled --dict dict -o >out/u.lat
lattice from-transcripts labelled --lm lm.bin -o >out/u.lat
lattice draw lats.scp -o >out/u.svg
lattice draw lats -o >out.svg
lattice best lats --dict dict -o >out.ctm
lattice nbest lats.scp --dict dict -o >out.json
lattice mbr lats --dict dict -o >out.trn
lattice consensus lats --dict dict -o >out/u.lat
lattice combine lats lats.scp --dict dict -o >out.mlf
lattice index lats --dict dict -o >out
lattice search lats.scp --terms vocabulary --dict dict --g2p g2p -o >out.tsv
lattice oracle lats --reference words.trn --dict dict -o >out.txt
lattice mark lats {SYSTEM} --input kaldi --speakers speakers --transforms transforms -o >out/u.lat
""".strip().splitlines()

WRITE_NO_FILE = {
    "recipes",
    "stages",
    "clean",
    "validate",
    "score",
    "lm perplexity",
    "model info",
    "lattice info",
}
WRITE_NO_FILE |= {"grammar accepts", "grammar sample"}
NEED_OTHER_FILES = {"model import": {"trees", "transforms"}}
"""Inputs that only a tied or a semi-tied HTK set takes. Both are read through `base.files`."""

TEXTS = {
    "units": "<blk>\na",
    "labelled/u.txt": "ray held the cat",
    "referenced/transcripts.txt": "u ray held the cat",
    "kaldi/wav.scp": "u ../audio/u.wav\nv ../audio/v.wav",
    "kaldi/text": "u ray held the cat\nv the cat",
    "kaldi/utt2spk": "u dev01\nv dev01",
    "two/u.txt": "ray held the cat",
    "two/v.txt": "the cat",
    "audio.scp": "audio/u.wav",
    "names.scp": "u.htk",
    "two.scp": "audio/u.wav\naudio/v.wav",
    "lats.scp": "lats/u.lat",
    "words.trn": "ray held the cat (u)\nthe cat (v)",
    "speakers": "u dev01\nv dev01",
    "phrases": "ray held the cat\nthe cat",
    "vocabulary": "ray\nheld\nthe\ncat",
    "english.dict": "cat K AE T",
    "map": "cat dog",
    "main.jsgf": "#JSGF V1.0; grammar main; import <other.*>; public <all> = <pet> | <names>;",
    "other.jsgf": "#JSGF V1.0; grammar other; public <pet> = cat;",
    "words.att": "0 1 1 1\n1",
    "words.syms": "<eps> 0\ncat 1",
    "adapt.config": "HADAPT: TRANSKIND = CMLLR",
    "mmi.config": "HMMIREST: E = 2",
    "recipe.toml": '[corpus]\ntrain = "."\n[lexicon]\nfile = "dict"',
}
ALSO_READ = {
    "kaldi": ["audio"],
    "audio.scp": ["audio/u.wav"],
    "two.scp": ["audio"],
    "lats.scp": ["lats"],
    "main.jsgf": ["other.jsgf"],
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name, text in TEXTS.items():
        files.write_text(folder / name, text + "\n")
    for name in ("model", "recognizer", "lm.bin", "g2p"):
        shutil.copy(STORED / name, folder)
    pynini.cross("1", "cat").write(str(folder / "written.fst"))
    shutil.copy(DEMO / "lexicon.txt", folder / "dict")
    shutil.copytree(STORED / "transforms", folder / "transforms")
    shutil.copytree(STORED / "experiment/finished", folder / "finished")
    for seed, name in enumerate(("labelled/u", "referenced/u", "audio/u", "audio/v", "two/u", "two/v")):
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(folder / f"{name}.wav", np.random.default_rng(seed).normal(0, 0.1, 32000), 16000)
    formats.write(next(formats.read_all(STORED / "lattices.lats")).replace(name="u"), folder / "lats")
    export_model(Model.load(STORED / "model"), folder / "htk")
    return folder


def files_read(words):
    names = [word.rpartition("=")[2] for word in words]
    paths = [Path(each) for name in names for each in (name, *ALSO_READ.get(name, ()))]
    found = sorted({file for path in paths for file in (path, *path.rglob("*")) if file.is_file()})
    if "finished" in names:  # Of an experiment, a report shows the figures, the words and the last lattices.
        shown = "results.json", "stage.json", "corpus", "consensus-*/dev.json", "consensus-*/dev.lats"
        return [file for file in found if any(map(file.match, shown))]
    return found


@pytest.fixture(scope="module")
def root():
    return typer.main.get_command(app)


def commands(group, *names):
    for name, command in group.commands.items():
        yield from (
            commands(command, *names, name)
            if hasattr(command, "commands")
            else [(" ".join([*names, name]), command)]
        )


def split(use, root):
    """The name of the command, and its arguments."""
    name = next(name for name, _ in commands(root) if use.startswith(f"{name} "))
    return name, use.removeprefix(name).split()


def test_every_command_and_every_path_option_is_covered(root):
    for name, command in commands(root):
        lines = [words for own, words in (split(use, root) for use in USES) if own == name]
        outputs = output_parameters(command.callback)
        assert bool(lines) == bool(outputs) == (name not in WRITE_NO_FILE), (
            f"add `{name}` to USES or WRITE_NO_FILE"
        )
        parameters = inspect.signature(command.callback).parameters
        for option in command.params if lines else ():
            is_path = "Path" in str(parameters[option.name].annotation).split("<typer")[0]
            if (
                is_path
                and option.opts[0].startswith("-")
                and option.name not in NEED_OTHER_FILES.get(name, ())
            ):
                values = [
                    words[at + 1] for words in lines for at, word in enumerate(words) if word in option.opts
                ]
                assert values, f"add {option.opts[0]} to a use of `{name}`"
                assert {value.startswith(">") for value in values} == {option.name in outputs}, (
                    name,
                    option.opts,
                )


class WorkBegan(BaseException):
    """Ends a command at its first graph, its first parallel map or its first output."""


@pytest.fixture
def attempt(root, tmp_path, monkeypatch):
    """Run a command with its outputs in a new folder, after `prepare` has had that. Gives what stopped it."""

    numbers = count()

    def stop(*_):
        raise WorkBegan

    monkeypatch.setattr(Compiler, "__init__", stop)
    monkeypatch.setattr(parallel, "job_count", stop)
    monkeypatch.setattr(
        files, "check_replacement", lambda path: Path(path).is_relative_to(tmp_path) and stop()
    )

    def run(use, prepare):
        (folder := tmp_path / str(next(numbers))).mkdir()
        for output in outputs_of(use):
            (folder / output).parent.mkdir(exist_ok=True)
        prepare(folder)
        words = [str(folder / word[1:].split("/")[0]) if word[0] == ">" else word for word in use.split()]
        try:
            return f"status {root.main(words, standalone_mode=False)}"
        except WorkBegan:
            return "the work began"
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    return run


def outputs_of(use):
    return [word[1:] for word in use.split() if word.startswith(">")]


@pytest.mark.parametrize(
    "use", USES, ids=lambda use: "-".join(takewhile(lambda word: word[0] != "-", use.split()))
)
def test_no_output_replaces_an_input(use, root, inputs, attempt, monkeypatch):
    monkeypatch.chdir(inputs)
    outputs, sources = outputs_of(use), files_read(split(use, root)[1])
    assert sources
    earlier_results = attempt(use, lambda folder: [(folder / output).write_text("old") for output in outputs])
    assert earlier_results == "the work began"
    if use.startswith("run "):  # It writes under another name where it finds a file that isn't its own.
        return
    accepted = {}
    for number, (output, source) in enumerate(product(outputs, sources)):
        link = Path.symlink_to if number % 2 else Path.hardlink_to
        outcome = attempt(use, lambda folder: link(folder / output, source.absolute()))  # noqa: B023
        if "also an input" not in outcome:
            accepted[output, str(source)] = outcome
    assert accepted == {}


@pytest.mark.parametrize("use", USES, ids=range(len(USES)))
def test_an_output_that_cannot_be_written_is_refused(use, inputs, attempt, monkeypatch):
    """A file stands where a folder is needed, or a folder where a file is."""
    monkeypatch.chdir(inputs)
    for output in map(Path, outputs_of(use)):

        def obstruct(folder, output=output):
            if output.parent.name:
                (folder / output.parent).rmdir()
                (folder / output.parent).touch()
            else:
                (folder / output).symlink_to(inputs / "dict" / output)

        outcome = attempt(use, obstruct)
        assert "a folder is needed" in outcome or "is a file" in outcome, output
