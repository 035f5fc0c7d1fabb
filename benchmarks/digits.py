"""The `digits` recipe with each speaker held out of training in turn. The strings are spliced.

python benchmarks/digits.py CORPUS [--out DIR]
"""

import argparse
from pathlib import Path

from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe

COUNTS = ("errors", "words", "recordings_missed", "recordings")


def print_row(name: str, errors: int, words: int, missed: int, recordings: int) -> None:
    print(
        f"| {name} | {100 * errors / words:.2f} | {errors} / {words} | {missed} / {recordings} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the Free Spoken Digit Dataset")
    parser.add_argument("--out", type=Path, default=Path("exp/digits-held-out"))
    arguments = parser.parse_args()
    print("| Speaker held out | WER % | Errors / words | Recordings missed |\n|---|---|---|---|")
    rows = []
    for speaker in sorted({each.speaker for each in read_corpus(arguments.corpus, subset="test")}):
        recipe = read_recipe("digits", {"corpus.hold_out_speaker": speaker})
        system = run_recipe(recipe, corpus=arguments.corpus, out=arguments.out / speaker)["systems"][-1]
        rows.append([system[name] for name in COUNTS])
        print_row(speaker, *rows[-1])
    print_row("all", *map(sum, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
