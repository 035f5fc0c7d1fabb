"""Time our jobs beside Kaldi's on the shared LibriSpeech task, one core each, and print a table.

    python benchmarks/versus_kaldi.py EXPERIMENT --kaldi PREFIX --work SCRATCH [JOB...]

EXPERIMENT is the folder of a `librispeech` run that has reached its `si` stage, a model of the size of
Kaldi's. PREFIX is a conda environment with Kaldi, and the reference data (WFST_ASR_TEST_DATA) has the
script that runs it. Each of our jobs is a new process: its whole CPU time counts, but for the jobs that
Kaldi does in a few seconds, where start-up (imports and loading kernels) is left out.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

SHARED = Path(os.environ.get("WFST_ASR_TEST_DATA", Path(__file__).parents[2] / "shared"))
LMS = SHARED / "corpora/librispeech/lm"
DEV = SHARED / "corpora/librispeech/dev-clean-1h"
COMMAND = [sys.executable, "-m", "wfst_asr"]

# Each row: Kaldi's job and its options, then our beam.
ROWS = {
    "features": (["features"], None),
    "train-pass": (["train-pass"], None),
    "graph": (["graph"], None),
    "decode": (["decode", "--beam", "10"], 180),
    "consensus": (["consensus"], None),
    "consensus-of-kaldi": (["consensus"], None),
    "rescore": (["rescore"], None),
}


class Ours:
    """Our side of each job. Each method gives figures to add to those of its process."""

    def __init__(self, experiment, work, every):
        self.every = every
        stages = {
            stage["name"]: stage["folder"]
            for stage in json.loads((experiment / "results.json").read_text())["stages"]
        }
        self.trained, self.decoded = experiment / stages["lda"], experiment / stages["si"]
        self.kaldi, self.work = work / "kaldi", work / "ours"
        self.work.mkdir(exist_ok=True)

    def utterances(self):
        from wfst_asr.corpus import read_corpus

        found = [replace(each, path=self.kaldi / "wav" / f"{each.name}.wav") for each in read_corpus(DEV)]
        return sorted(found, key=lambda each: each.name)

    def errors(self, hypotheses):
        from wfst_asr.corpus import score

        result = score(
            {each.name: each.words for each in self.utterances() if each.name in hypotheses}, hypotheses
        )
        return {"wer": round(result.wer, 2), "errors": result.errors, "words": result.words}

    def features(self, _):
        from wfst_asr.corpus import FeatureSet
        from wfst_asr.features import FrontEnd

        FeatureSet.extract(self.utterances(), FrontEnd(), self.work / "features")
        return {}

    def train_pass(self, _):
        from wfst_asr.corpus import FeatureSet
        from wfst_asr.experiment.job import TrainedSystem
        from wfst_asr.statistics import Speech
        from wfst_asr.training import update

        system = TrainedSystem.load(self.trained)
        speech = Speech(FeatureSet.open(self.work / "features"), system.lexicon)

        def one_pass(speech):  # With Kaldi's beam: 10 at an acoustic scale of 0.1.
            update(system.model, speech.statistics(system.model, speech.align(system.model, beam=100)))

        return after_start_up(one_pass, speech.sample(1000), speech)

    def graph(self, _):
        from wfst_asr.base.units import Scales
        from wfst_asr.experiment.job import TrainedSystem, read_record
        from wfst_asr.language import read_lm
        from wfst_asr.recognizer import Recognizer

        system, scales = (
            TrainedSystem.load(self.trained),
            Scales(**read_record(self.decoded)["figures"]["scales"]),
        )
        Recognizer.compile(
            system.model, system.lexicon, read_lm(LMS / "trigram.arpa.gz"), scales=scales
        ).save(self.work / "recognizer")
        return {"graph_mb": (self.work / "recognizer").stat().st_size >> 20}

    def search(self, beam):
        from wfst_asr.corpus import FeatureSet
        from wfst_asr.recognizer import Recognizer

        recognizer = Recognizer.load(self.work / "recognizer")
        lattice_beam = 6 * recognizer.scales.lm  # As Kaldi's.
        recognizer = recognizer.with_settings(beam=beam, max_active=1000, lattice=lattice_beam)
        features = FeatureSet.open(self.work / "features")
        return list(recognizer.decode(features.subset(features.utterances[:: self.every]), lattices=True))

    def decode(self, beam):
        from wfst_asr.lattice import write

        results = self.search(beam)
        write([result.lattice for result in results], self.work / "dev.lats")
        done, spoken = time.process_time(), {each.name: each.words for each in self.utterances()}
        figures = self.errors({result.transcript.name: result.transcript.words for result in results})
        oracle = sum(lattice.oracle(spoken[lattice.name]).errors for _, lattice in results)
        links = sum(lattice.link_count for _, lattice in results) // len(results)
        return figures | {
            "oracle_wer": round(100 * oracle / figures["words"], 2),
            "links": links,
            "cpu_s": done,
        }

    def over_lattices(self, function, file="dev.lats"):
        from wfst_asr.lattice import LatticeArchive

        words = {}

        def each(count):
            archive = LatticeArchive(self.work / file)
            words.update({name: function(archive[name]).words for name in list(archive)[:count]})

        return after_start_up(each, 1, None) | self.errors(words)

    def consensus(self, _):
        return self.over_lattices(lambda lattice: lattice.consensus().best())

    def consensus_of_kaldi(self, _):
        return self.over_lattices(lambda lattice: lattice.consensus().best(), "kaldi.lats")

    def rescore(self, _):
        from wfst_asr.language import read_lm

        lm = read_lm(self.work.parent / "4gram.bin")
        return self.over_lattices(lambda lattice: lattice.rescore(lm).best())


def after_start_up(function, small, large):
    function(small)
    began = time.process_time()
    function(large)
    return {"cpu_s": time.process_time() - began, "start_up": "left out"}


def measure(command):
    """The figures on a process's last line, after its CPU time and peak memory."""
    child = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )
    lines = child.stdout.read().splitlines()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return {"cpu_s": usage.ru_utime + usage.ru_stime, "peak_mb": usage.ru_maxrss >> 10} | json.loads(
        lines[-1] if lines else "{}"
    )


def kaldi(prefix, work, *arguments):
    """The command that runs one of Kaldi's jobs."""
    return [sys.executable, SHARED / "peers/kaldi.py", "--kaldi", prefix, "--work", work, *arguments]


def describe(figures):
    parts = [f"WER {figures['wer']:.2f} ({figures['errors']}/{figures['words']})"] if "wer" in figures else []
    parts += [f"oracle {figures['oracle_wer']:.2f}"] if "oracle_wer" in figures else []
    parts += [f"{figures['graph_mb']} MB"] if "graph_mb" in figures else []
    parts += [f"{figures['links']} links"] if "links" in figures else []
    parts += [f"peak {figures['peak_mb']} MB"] if "peak_mb" in figures else []
    return ", ".join(parts)


def run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


def make_big_lm(work):
    text, arpa = [LMS / "text.txt.xz", "--vocab", LMS / "vocab.txt"], work / "4gram.arpa"
    run(*COMMAND, "lm", "train", *text, "--order", "4", "-o", arpa)
    run(*COMMAND, "lm", "compile", arpa, "-o", work / "4gram.bin")


def convert_lattices(prefix, work):
    """Kaldi's own lattices in our archive, so that both sides have the same input."""
    text, words = work / "kaldi/lat.txt", SHARED / "peers/kaldi-model/words.txt"
    run(prefix / "bin/lattice-copy", f"ark:{work}/kaldi/lat.ark", f"ark,t:{text}")
    run(
        *COMMAND,
        "lattice",
        "convert",
        text,
        "--words",
        words,
        "--lm-scale",
        "15",
        "-o",
        work / "ours/kaldi.lats",
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("experiment", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"by default all, in order: {', '.join(ROWS)}")
    parser.add_argument("--kaldi", type=Path, help="without it, only our side runs")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="decode every Nth utterance")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    work = options.work.resolve()
    if options.child:
        from wfst_asr.base.parallel import workers

        (job, *_), beam = ROWS[options.jobs[0]]
        job = job if beam else options.jobs[0]
        with workers(1):
            print(
                json.dumps(
                    getattr(Ours(options.experiment, work, options.every), job.replace("-", "_"))(beam)
                )
            )
        return
    every = ["--every", str(options.every)]
    print("| Job | Kaldi, CPU-s | Ours, CPU-s | Ratio | Kaldi | Ours |\n|---|---|---|---|---|---|")
    for name in options.jobs or ROWS:
        if name == "rescore" and not (work / "4gram.bin").exists():
            make_big_lm(work)
        if name == "consensus-of-kaldi" and options.kaldi:
            convert_lattices(options.kaldi, work)
        theirs = (
            measure(
                kaldi(options.kaldi, work / "kaldi", *every, "--big-lm", work / "4gram.arpa", *ROWS[name][0])
            )
            if options.kaldi
            else {"cpu_s": float("nan")}
        )
        ours = measure(
            [sys.executable, __file__, options.experiment, name, "--work", work, *every, "--child"]
        )
        label = name + " (start-up aside)" * ("start_up" in ours)
        times = f"{theirs['cpu_s']:.2f} | {ours['cpu_s']:.2f} | {theirs['cpu_s'] / ours['cpu_s']:.1f}"
        print(f"| {label} | {times} | {describe(theirs)} | {describe(ours)} |", flush=True)


if __name__ == "__main__":
    main()
