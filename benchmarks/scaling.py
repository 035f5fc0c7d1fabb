"""The time and peak memory of each stage on a training set, and on ten times as much.

    python benchmarks/scaling.py [RECIPE] [--corpus DIR] [--until STAGE] [--times 10] [--jobs N]

The larger set holds renamed copies of the utterances, each copy with speakers of its own. Model sizes
stay the same, and a stage's `hours` is lifted, so that every stage sees all the data. Each stage runs in
a process of its own; memory is the peak resident size of that process or of its largest fork.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base.parallel import workers
from wfst_asr.experiment.folder import read_results
from wfst_asr.experiment.job import Job, Sets
from wfst_asr.experiment.recipe import Recipe, read_recipe
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.experiment.stages.data import CorpusStage


class Copies(CorpusStage):
    times: int = 1

    def read(self, job: Job) -> Sets:
        sets = super().read(job)
        train = [
            replace(each, name=f"{copy}-{each.name}", speaker=f"{copy}-{each.speaker}")
            for copy in range(self.times)
            for each in sets.train
        ]
        return sets._replace(train=train)


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def enlarged(name: str, times: int) -> Recipe:
    recipe = read_recipe(name)
    limits = {f"{name}.hours": None for name, stage in recipe.stages.items() if getattr(stage, "hours", None)}
    corpora = {
        name: Copies(**dict(stage), times=times)
        for name, stage in recipe.stages.items()
        if stage.type == "corpus"
    }
    if not corpora:
        sys.exit("this needs a recipe with a stage of the type corpus")
    return recipe.with_settings(limits).with_stages(**corpora)


def measure(stage: str, times: int, out: Path) -> Cost:
    command = [
        sys.executable,
        __file__,
        *sys.argv[1:],
        "--until",
        stage,
        "--times",
        str(times),
        "--run-in",
        out,
    ]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{stage} failed")
    figures = read_results(out)["stages"][-1]
    return Cost(figures["cpu_seconds"], figures["wall_seconds"], usage.ru_maxrss / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recipe", nargs="?", default="demo")
    parser.add_argument("--corpus")
    parser.add_argument("--until", help="the last stage; by default the last that trains")
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--run-in", help=argparse.SUPPRESS)
    options = parser.parse_args()
    recipe = enlarged(options.recipe, options.times)
    if options.run_in:
        with workers(options.jobs):
            run_recipe(recipe, corpus=options.corpus, out=options.run_in, until=options.until)
        return

    names = list(recipe.stages)
    last = options.until or [name for name in names if "system" in recipe.stages[name].makes][-1]
    shown = [
        name
        for name in names[: names.index(last) + 1]
        if {"features", "system", "output"} & {*recipe.stages[name].makes}
    ]
    columns = (f"{name}, 1x | {options.times}x | Ratio" for name in ("CPU-s", "Elapsed s", "Peak MB"))
    print(f"| Stage | {' | '.join(columns)} |")
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        measure(last, 1, Path(scratch, "warm-up"))  # This compiles any kernels that aren't cached.
        for name in shown:
            small, large = (measure(name, times, Path(scratch, str(times))) for times in (1, options.times))
            cells = (f"{a:.1f} | {b:.1f} | {b / max(a, 0.01):.1f}" for a, b in zip(small, large, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
