"""Each command with its Python equivalent. Both run in a folder of command_inputs.py, and write to `out`."""

import shutil
from pathlib import Path

from wfst_asr import experiment, language
from wfst_asr.acoustic import Model, export_model, import_model
from wfst_asr.acoustic.summary import summarize
from wfst_asr.acoustic.transform_folders import write_transforms
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.speakers import adapt
from wfst_asr.adaptation.supervision import Supervision
from wfst_asr.base.files import write_text
from wfst_asr.corpus import FeatureSet, read_corpus, read_inputs, score
from wfst_asr.corpus.feature_files import write_features
from wfst_asr.corpus.results import read_transcripts, read_words, write_results
from wfst_asr.corpus.validation import validate
from wfst_asr.experiment import catalogue
from wfst_asr.experiment.report.page import render_report
from wfst_asr.experiment.starter.writing import write_recipe
from wfst_asr.features import FrontEnd
from wfst_asr.language import G2p, read_dictionary, read_grammar, read_lm, read_vocabulary, write_lm
from wfst_asr.language.lexicon.dictionary import fewest_phones
from wfst_asr.lattice import Batch, KeywordIndex, Lattice, write
from wfst_asr.lattice.batch import combined
from wfst_asr.recognizer import Bundle, Recognizer, System, Transcriber, align, transcript_lexicon
from wfst_asr.recognizer.training_lattices import recognize_lattices, speech_marker
from wfst_asr.statistics import Speech
from wfst_asr.statistics.options import Criterion
from wfst_asr.training import update
from wfst_asr.training.discriminative import train_discriminatively


def clear():
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def load_speech():
    model = Model.load("model")
    features = FeatureSet.extract(read_corpus("speech"), model.front_end, "out/features")
    return Speech(features, read_dictionary("an4.dict")), model


def decode(lattices=False):
    results = list(System.load("recognizer").decode(read_corpus("speech"), lattices=lattices))
    write_results([result.transcript for result in results], "out/a.mlf")
    if lattices:
        write([result.lattice for result in results], "out/lattices")


def transcribe(grammar=None, **options):
    results = Transcriber(grammar and read_grammar(grammar), **options).transcribe(read_corpus("speech"))
    write_results([result.transcript for result in results], "out/a.mlf")


def subtitle():
    results = Transcriber().transcribe(read_inputs(["long.wav"]))
    write_results([result.transcript for result in results], "out/a.srt")


def align_english():
    bundle, speech = Bundle.english(), read_corpus("speech")
    lexicon = transcript_lexicon(speech, bundle.model, read_dictionary(), bundle=bundle)
    write_results(align(speech, bundle.model, lexicon, aligning_model=bundle.aligning_model), "out/a.json")


def compile_graph():
    model, lexicon = Model.load("english.model"), read_dictionary("few.dict")
    Recognizer.compile(model, lexicon, read_lm("few.arpa")).save("out/a")


def align_corpus():
    model, lexicon = Model.load("model"), read_dictionary("an4.dict")
    write_results(align(read_corpus("speech"), model, lexicon, force=True), "out/a.mlf")


def adapt_speakers():
    speech, model = load_speech()
    write_transforms(adapt(speech, model, Supervision(), [TransformOptions("cmllr")]), "out/a", model=model)


def train_ml():
    speech, model = load_speech()
    update(model, speech.baum_welch(model)).save("out/a")


def train_mpe():
    speech, model = load_speech()
    store = recognize_lattices(speech, model, "out/lattices")
    (step,) = train_discriminatively(speech, model, store, Criterion("mpe"), iterations=1)
    step.model.save("out/a")


def each(job):
    return list(Batch.of(["lattices"]).map(job))


def to_words(job):
    write_results(each(job), "out/a.mlf")


def to_lattices(job, out="out/a"):
    Batch.of(["lattices"]).write(job, out)


def rescore():
    lm = read_lm("an4.arpa")
    to_lattices(lambda lattice: lattice.rescore(lm))


def oracle():
    words = read_words("speech/text")
    each(lambda lattice: lattice.oracle(words[lattice.name]))


def align_lattices():
    words = read_words("speech/text")
    to_lattices(lambda lattice: lattice.align(words[lattice.name]).lattice)


def grammar():
    return read_grammar("phrases.jsgf")


SPEECH = "speech --model model --dict an4.dict"

# By name: the command's arguments, and the function.
JOBS = {
    "features": ("speech -o out/a", lambda: write_features(read_corpus("speech"), FrontEnd(), "out/a")),
    "validate": (
        "speech --dict an4.dict",
        lambda: validate(read_corpus("speech"), fewest_phones(read_dictionary("an4.dict"))),
    ),
    "score": (
        "reference.trn hypothesis.trn",
        lambda: score(read_words("reference.trn"), read_words("hypothesis.trn")),
    ),
    "compile": ("--model english.model --dict few.dict --lm few.arpa -o out/a", compile_graph),
    "decode": ("recognizer speech -o out/a.mlf", decode),
    "decode --lattices": ("out/lattices recognizer speech -o out/a.mlf", lambda: decode(lattices=True)),
    "transcribe": ("speech -o out/a.mlf", transcribe),
    "transcribe --grammar": ("commands.jsgf speech -o out/a.mlf", lambda: transcribe("commands.jsgf")),
    "transcribe --reject": (
        "--grammar commands.jsgf speech -o out/a.mlf",
        lambda: transcribe("commands.jsgf", reject=True),
    ),
    "transcribe long.wav": ("-o out/a.srt", subtitle),
    "align speech": ("-o out/a.json", align_english),
    "align": (f"{SPEECH} --force -o out/a.mlf", align_corpus),
    "adapt": (f"{SPEECH} --iterations 1 -o out/a", adapt_speakers),
    "train --criterion ml": (f"{SPEECH} -o out/a", train_ml),
    "train --criterion mpe": (f"{SPEECH} --iterations 1 -o out/a", train_mpe),
    "lm train": (
        "first.txt -o out/a.arpa",
        lambda: write_lm(language.train_lm(["first.txt"], order=3), "out/a.arpa"),
    ),
    "lm perplexity": (
        "first.arpa second.txt",
        lambda: language.perplexity(read_lm("first.arpa"), ["second.txt"]),
    ),
    "lm prune": (
        "first.arpa --threshold 1e-6 -o out/a.arpa",
        lambda: write_lm(language.prune_lm(read_lm("first.arpa"), threshold=1e-6), "out/a.arpa"),
    ),
    "lm mix": (
        "first.arpa second.arpa -o out/a.arpa",
        lambda: write_lm(
            language.mix_lms([read_lm("first.arpa"), read_lm("second.arpa")], [1, 1]), "out/a.arpa"
        ),
    ),
    "lm add": (
        "first.arpa words -o out/a.arpa",
        lambda: write_lm(language.add_words(read_lm("first.arpa"), read_vocabulary("words")), "out/a.arpa"),
    ),
    "lm compile": ("first.arpa -o out/a.fst", lambda: write_lm(read_lm("first.arpa"), "out/a.fst")),
    "g2p train": ("g2p.dict -o out/a", lambda: G2p.train(read_dictionary("g2p.dict")).save("out/a")),
    "g2p apply": ("words --model g2p", lambda: G2p.load("g2p").pronounce(read_vocabulary("words"))),
    "grammar compile": ("phrases.jsgf -o out/a.fst", lambda: language.write_grammar(grammar(), "out/a.fst")),
    "grammar accepts": ("phrases.jsgf {phrase}", lambda: grammar().parse(Path("phrase").read_text().split())),
    "grammar sample": ("phrases.jsgf --seed 1", lambda: list(grammar().sample(10, seed=1))),
    "grammar draw": ("phrases.jsgf -o out/a.dot", lambda: write_text("out/a.dot", grammar().to_dot())),
    "model import": (
        "htk/MMF --list htk/tiedlist --config htk/config -o out/a",
        lambda: import_model(["htk/MMF"], tied_list="htk/tiedlist", configs=["htk/config"]).save("out/a"),
    ),
    "model export": ("sized.model -o out/a", lambda: export_model(Model.load("sized.model"), "out/a")),
    "model info": ("sized.model", lambda: summarize(Model.load("sized.model"))),
    "lattice info": ("lattices", lambda: each(Lattice.info)),
    "lattice best": ("lattices -o out/a.mlf", lambda: to_words(Lattice.best)),
    "lattice nbest": ("lattices", lambda: each(lambda lattice: lattice.nbest(10))),
    "lattice mbr": ("lattices -o out/a.mlf", lambda: to_words(Lattice.mbr)),
    "lattice consensus": (
        "lattices -o out/a.mlf",
        lambda: to_words(lambda lattice: lattice.consensus().best()),
    ),
    "lattice combine": (
        "lattices lattices",
        lambda: list(combined([Batch.of(["lattices"])] * 2).map(lambda network: network.best())),
    ),
    "lattice index": ("lattices -o out/a", lambda: KeywordIndex.build(Batch.of(["lattices"])).save("out/a")),
    "lattice search": ("lattices -t ONE", lambda: KeywordIndex.build(Batch.of(["lattices"])).search("ONE")),
    "lattice oracle": ("lattices --reference speech/text", oracle),
    "lattice align": ("lattices --reference speech/text -o out/a", align_lattices),
    "lattice prune": (
        "lattices --beam 50 -o out/a",
        lambda: to_lattices(lambda lattice: lattice.prune(50.0)),
    ),
    "lattice determinize": ("lattices -o out/a", lambda: to_lattices(Lattice.determinize)),
    "lattice rescore": ("lattices --lm an4.arpa -o out/a", rescore),
    "lattice convert": ("lattices -o out/a.lats", lambda: to_lattices(lambda lattice: lattice, "out/a.lats")),
    "lattice posteriors": (
        "lattices -o out/a",
        lambda: to_lattices(lambda lattice: lattice.replace(link_fields={"p": lattice.posteriors()})),
    ),
    "lattice mark": (
        "lattices --model model --dict an4.dict --input speech -o out/a",
        lambda: to_lattices(speech_marker(*load_speech())),
    ),
    "lattice from-transcripts": (
        "best.mlf -o out/a",
        lambda: write(map(Lattice.from_words, read_transcripts("best.mlf")), "out/a"),
    ),
    "lattice draw": (
        "lattices -o out/a",
        lambda: Batch.of(["lattices"]).save(lambda lattice, path: lattice.draw(path), "out/a", ".svg"),
    ),
    "init": (
        "speech --dict an4.dict -o out/a.toml",
        lambda: write_recipe("speech", "out/a.toml", dictionary="an4.dict"),
    ),
    "run": (
        "recipe.toml --corpus . --out out/a",
        lambda: experiment.run_recipe(experiment.read_recipe("recipe.toml"), corpus=".", out="out/a"),
    ),
    "report": (
        "experiment -o out/a.html",
        lambda: render_report(Path("experiment"), experiment.read_results("experiment")),
    ),
    "clean": ("experiment --dry-run", lambda: experiment.clean("experiment", dry_run=True)),
    "recipes": ("", catalogue.recipe_summaries),
    "stages": ("", lambda: [catalogue.summary(stage) for stage in experiment.STAGE_TYPES.values()]),
}
