"""Word errors against CPU time for our decoder and Kaldi's, from WAV files, on one core.

    python benchmarks/decoding_curves.py RECOGNIZER --kaldi PREFIX --work SCRATCH [--picture FILE.svg]

RECOGNIZER has the `si` model of a `librispeech` run and the baseline trigram: `versus_kaldi.py`'s `graph`
job leaves one in SCRATCH/ours. Kaldi's time is that of its MFCCs and its search. Ours is that of a whole
`decode` command. Like Kaldi it decodes all the audio, but for the row of defaults, which detects speech.

The ratio takes our quickest run that makes no more errors than Kaldi does at its beam 10. Kaldi's figures are
kept in SCRATCH, so delete `kaldi.json` there to time it again.
"""

import argparse
import json
import math
import sys
from pathlib import Path

from versus_kaldi import COMMAND, SHARED, kaldi, measure

from wfst_asr.corpus import read_corpus, read_transcripts, score
from wfst_asr.recognizer import Recognizer

SETS = "dev-clean-1h", "test-other-1h"
JOBS = {"one-best": "without lattices", "decode": "with lattices"}
BEAMS = "150,400", "165,500", "180,600", "200,1200"
COMPARED_BEAM = 10
COLOURS = {"Kaldi": "#b5541c", "wfst-asr": "#1c62b5"}


def kaldi_runs(options, name):
    """Figures by job and beam. The features' time is in each."""
    work, data = options.work / name, ["--data", SHARED / "corpora/librispeech" / name]
    graph, path = options.work / "kaldi/HCLG.fst", options.work / "kaldi.json"
    if not graph.exists():
        measure(kaldi(options.kaldi, graph.parent, "graph"))
    if not (work / graph.name).exists():
        work.mkdir()
        (work / graph.name).symlink_to(graph)
    kept = json.loads(path.read_text()) if path.exists() else {}

    def run(job, *more):
        if (key := " ".join([name, job, *more])) not in kept:
            kept[key] = measure(kaldi(options.kaldi, work, *data, job, *more))
            path.write_text(json.dumps(kept, indent=1))
        return kept[key]

    features = run("features")["cpu_s"]
    runs = {job: {beam: run(job, "--beam", str(beam)) for beam in options.kaldi_beams} for job in JOBS}
    return {
        job: {beam: each | {"cpu_s": each["cpu_s"] + features} for beam, each in own.items()}
        for job, own in runs.items()
    }


def our_run(options, name, job, beam):
    """On the WAV files that Kaldi read. Both lattice beams are 6 times the LM scale."""
    work, flags = options.work / name, []
    if job == "decode":
        flags += ["--lattices", work / "ours.lats"]
    if beam != "defaults":
        width, most = beam.split(",")
        flags += ["--beam", width, "--max-active", most, "--no-detect-speech"]
        flags += ["--lattice-beam", str(6 * Recognizer.load(options.recognizer).scales.lm)] * (
            job == "decode"
        )
    inputs = [options.recognizer, work / "wav", "--speakers", work / "utt2spk"]
    figures = measure([*COMMAND, "decode", *inputs, "--jobs", "1", "-o", work / "ours.trn", *flags])
    spoken = {each.name: each.words for each in read_corpus(SHARED / "corpora/librispeech" / name)}
    result = score(spoken, {each.name: each.words for each in read_transcripts(work / "ours.trn")})
    return figures | {"wer": result.wer, "errors": result.errors, "words": result.words}


def ratio(theirs, ours):
    compared = theirs[COMPARED_BEAM]
    equal = [each["cpu_s"] for each in ours.values() if each["errors"] <= compared["errors"]]
    return compared["cpu_s"] / min(equal, default=math.inf)


def panel(left, name, curves):
    """One set's curves as SVG, with CPU time on a log scale from 5 to 1000 s."""
    rates = [each["wer"] for runs in curves.values() for each in runs.values()]
    step = 2 if max(rates) - min(rates) < 12 else 5
    low, high = step * math.floor(min(rates) / step), step * math.ceil(max(rates) / step)

    def place(seconds, wer):
        return round(left + 300 * math.log(seconds / 5, 200)), round(250 - 210 * (wer - low) / (high - low))

    def text(x, y, words, more='text-anchor="middle"'):
        return f'<text x="{x}" y="{y}" {more}>{words}</text>'

    yield text(left + 150, 22, f"{name}: WER % against CPU seconds")
    for seconds in (5, 10, 30, 100, 300, 1000):
        x, y = place(seconds, low)
        yield f'<path d="M{x} 40V{y}" stroke="#ddd"/>' + text(x, y + 16, seconds)
    for wer in range(low, high + 1, step):
        x, y = place(5, wer)
        yield f'<path d="M{x} {y}h300" stroke="#ddd"/>' + text(x - 14, y + 4, wer)
    for (toolkit, job), runs in curves.items():
        points = [place(each["cpu_s"], each["wer"]) for beam, each in runs.items() if beam != "defaults"]
        line, colour = " ".join(f"{x},{y}" for x, y in points), COLOURS[toolkit]
        dashes = 'stroke-dasharray="4 3"' * (job == "decode")
        yield f'<polyline points="{line}" fill="none" stroke="{colour}" {dashes}/>'
        yield from (f'<circle cx="{x}" cy="{y}" r="2.5" fill="{colour}"/>' for x, y in points)
    for number, (toolkit, colour) in enumerate(COLOURS.items()):
        yield text(left + 55 * number, 290, toolkit, f'fill="{colour}"')
    yield text(left + 130, 290, "Dashed: with lattices", "")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recognizer", type=Path)
    parser.add_argument("--kaldi", type=Path, required=True, help="a conda environment with Kaldi")
    parser.add_argument("--work", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--beams", nargs="*", default=BEAMS, metavar="BEAM,MAX_ACTIVE")
    parser.add_argument("--kaldi-beams", type=int, nargs="+", default=[7, COMPARED_BEAM])
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    if COMPARED_BEAM not in options.kaldi_beams:
        sys.exit(f"Kaldi's beams must include {COMPARED_BEAM}")
    ratios, shapes = {job: [] for job in JOBS}, []
    print("| Set | Toolkit | Job | Beam | WER | Errors | Words | CPU-s |\n" + "|---" * 8 + "|")
    for number, name in enumerate(SETS):
        curves = {("Kaldi", job): runs for job, runs in kaldi_runs(options, name).items()}
        for job in JOBS:
            beams = [*options.beams, "defaults"] if options.beams else []
            curves["wfst-asr", job] = {beam: our_run(options, name, job, beam) for beam in beams}
            ratios[job].append(ratio(curves["Kaldi", job], curves["wfst-asr", job]))
        for (toolkit, job), runs in curves.items():
            for beam, each in runs.items():
                figures = f"{each['wer']:.2f} | {each['errors']} | {each['words']} | {each['cpu_s']:.1f}"
                print(f"| {name} | {toolkit} | {JOBS[job]} | {beam} | {figures} |", flush=True)
        shapes += panel(40 + 370 * number, name, curves)
    for job, own in ratios.items():
        each = ", ".join(f"{value:.1f} on {name}" for name, value in zip(SETS, own, strict=True))
        print(f"\n{min(own):.1f} times Kaldi's speed {JOBS[job]} ({each})")
    if options.picture:
        style = 'viewBox="0 0 740 300" font-family="sans-serif" font-size="12"'
        head = f'<svg xmlns="http://www.w3.org/2000/svg" {style}>'
        background = '<rect width="740" height="300" fill="white"/>'
        options.picture.write_text("\n".join([head, background, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
