"""Our search of a CTC network's outputs beside pyctcdecode's and flashlight's, and the network's own speed.

    python benchmarks/ctc.py store NETWORK CORPUS WORK      # the network's outputs, once for all decoders
    python benchmarks/ctc.py search WORK LM --peers PYTHON  # errors and CPU seconds of each decoder
    python benchmarks/ctc.py later WORK LM LARGER           # rescoring, MBR and confidences
    python benchmarks/ctc.py whole NETWORK CORPUS           # all of the corpus in one file
    python benchmarks/ctc.py speed NETWORK CORPUS           # from audio, beside transformers' pipeline

The peers need an environment of their own, with numpy 1, kenlm, pyctcdecode and flashlight-text.
"""

import argparse
import itertools
import json
import resource
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile

from wfst_asr.acoustic import Alphabet, CtcModel
from wfst_asr.base.parallel import workers
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.corpus import Utterance, read_corpus, score
from wfst_asr.corpus.transcripts.labels import untimed
from wfst_asr.features import read_audio
from wfst_asr.language import read_lm
from wfst_asr.language.causal import CausalLm
from wfst_asr.lattice import normalized_cross_entropy
from wfst_asr.recognizer import Recognizer, Transcriber


def store(arguments):
    from wfst_asr.acoustic.ctc.pretrained import pretrained_network

    model, utterances = (
        CtcModel.pretrained(arguments.network),
        read_corpus(arguments.corpus, subset=arguments.subset),
    )
    arguments.work.mkdir(parents=True, exist_ok=True)
    waiting = [each for each in utterances if not (arguments.work / f"{each.name}.npy").exists()]
    for first in range(0, len(waiting), 60):
        some = waiting[first : first + 60]
        recordings = [read_audio(each.path) for each in some]
        matrices = pretrained_network(model.source).log_probabilities(recordings, model.frame_ticks)
        for utterance, matrix in zip(some, matrices, strict=True):
            np.save(arguments.work / f"{utterance.name}.npy", matrix)
    index = {"units": model.alphabet.units, "blank": model.alphabet.blank, "ticks": model.frame_ticks}
    index["references"] = {each.name: each.words for each in utterances}
    (arguments.work / "index.json").write_text(json.dumps(index))


def report(name, references, words, seconds):
    result = score(references, words)
    print(f"| {name} | {result.errors} in {result.words} | {seconds:.2f} |", flush=True)


def timed(decode, inputs):
    """The words for each input, and the CPU seconds after a first call."""
    decode(next(iter(inputs.values())))
    began = time.process_time()
    return {name: decode(each) for name, each in inputs.items()}, time.process_time() - began


def search(arguments):
    index = json.loads((arguments.work / "index.json").read_text())
    units, blank, references = index["units"], index["blank"], index["references"]
    matrices = {name: np.load(arguments.work / f"{name}.npy") for name in references}

    def greedy(matrix):
        text = "".join(
            units[unit] for unit, _ in itertools.groupby(matrix.argmax(axis=1).tolist()) if unit != blank
        )
        return text.replace("▁", " ").replace("|", " ").split()

    print("| Decoder | Errors | CPU-s |\n|---|---|---|")
    report("Greedy", references, *timed(greedy, matrices))
    model = CtcModel(Alphabet(tuple(units), blank), index["ticks"])
    recognizer = Recognizer.compile(model, None, read_lm(arguments.lm), cache=arguments.work.parent)
    for beam in arguments.beams or [recognizer.beams.beam]:
        own = recognizer.with_settings(beam=beam)
        words, seconds = timed(lambda matrix, own=own: own.decode_features(matrix).transcript.words, matrices)
        report(f"wfst-asr, beam {beam:g}", references, words, seconds)
    if arguments.peers:
        command = [arguments.peers, Path(__file__).with_name("ctc_peers.py"), arguments.work, arguments.lm]
        for line in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines():
            name, words, seconds = json.loads(line)
            report(name, references, words, seconds)


def later(arguments):
    """Lattices with a larger n-gram, MBR and a neural LM."""
    index = json.loads((arguments.work / "index.json").read_text())
    model = CtcModel(Alphabet(tuple(index["units"]), index["blank"]), index["ticks"])
    recognizer = Recognizer.compile(model, None, read_lm(arguments.lm), cache=arguments.work.parent)
    references, larger = index["references"], read_lm(arguments.larger)
    lattices = {
        name: recognizer.decode_features(
            np.load(arguments.work / f"{name}.npy"), name=name, lattice=True
        ).lattice
        for name in references
    }

    def show(title):
        began = time.process_time()
        found = {name: lattice.mbr() for name, lattice in lattices.items()}
        entropy = normalized_cross_entropy([untimed(*each) for each in references.items()], found.values())
        best = score(references, {name: lattice.best().words for name, lattice in lattices.items()}).errors
        title += f": best path {best}; MBR, with a normalised cross entropy of {entropy:.2f}"
        report(
            title, references, {name: each.words for name, each in found.items()}, time.process_time() - began
        )

    lattices = {name: lattice.rescore(larger, beam=10) for name, lattice in lattices.items()}
    show("Larger n-gram")
    if arguments.neural_lm:
        neural = CausalLm(arguments.neural_lm)
        lattices = {name: lattice.rescore(neural, weight=0.5) for name, lattice in lattices.items()}
        show("Neural LM")


def whole(arguments):
    """All of a corpus in one file."""
    utterances = read_corpus(arguments.corpus, subset=arguments.subset)[:: arguments.every]
    with scratch_folder() as folder:
        with soundfile.SoundFile(path := folder / "all.wav", "w", 16000, 1) as sound:
            for each in utterances:
                sound.write(read_audio(each.path)[0])
        transcriber, began = Transcriber(model=CtcModel.pretrained(arguments.network)), time.process_time()
        [result] = transcriber.transcribe([Utterance("all", path, "all")])
    title = f"One file, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB"
    references = {"all": [word for each in utterances for word in each.words]}
    report(title, references, {"all": result.transcript.words}, time.process_time() - began)


def speed(arguments):
    import torch
    from transformers import pipeline

    torch.set_num_threads(1)
    utterances = read_corpus(arguments.corpus, subset=arguments.subset)[:: arguments.every]
    references = {each.name: each.words for each in utterances}
    theirs = pipeline("automatic-speech-recognition", arguments.network)
    print("| From audio to words | Errors | CPU-s |\n|---|---|---|")
    paths = {each.name: each.path for each in utterances}
    report(
        "transformers' pipeline",
        references,
        *timed(lambda path: theirs(read_audio(path)[0])["text"].split(), paths),
    )
    ours = Transcriber(model=CtcModel.pretrained(arguments.network))
    list(ours.transcribe(utterances[:1]))
    began = time.process_time()
    words = {each.transcript.name: each.transcript.words for each in ours.transcribe(utterances)}
    report("wfst-asr", references, words, time.process_time() - began)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = parser.add_subparsers(required=True)
    functions = store, search, later, speed, whole
    storing, searching, rescoring, timing, joining = parsers = [
        jobs.add_parser(job.__name__) for job in functions
    ]
    for each, job in zip(parsers, functions, strict=True):
        each.set_defaults(job=job)
    for each in (storing, timing, joining):
        each.add_argument("network", help="A Hugging Face name or folder.")
        each.add_argument("corpus", type=Path)
        each.add_argument("--subset")
    for each in (storing, searching, rescoring):
        each.add_argument("work", type=Path, help="The folder of the network's outputs.")
    for each in (searching, rescoring):
        each.add_argument("lm", type=Path, help="An ARPA file.")
    rescoring.add_argument("larger", type=Path, help="The n-gram to rescore with.")
    rescoring.add_argument("--neural-lm", help="A Hugging Face causal LM.")
    searching.add_argument("--beams", type=float, nargs="*")
    searching.add_argument("--peers", help="The Python of the peers' environment.")
    for each in (timing, joining):
        each.add_argument("--every", type=int, default=1, help="Take every so many utterances.")
    arguments = parser.parse_args()
    with workers(1):
        arguments.job(arguments)


if __name__ == "__main__":
    main()
