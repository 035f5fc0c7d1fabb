"""Time every command and its Python function, on a small input and on ten times as much, and print a table.

    python benchmarks/commands.py [JOB...] [--scale S] [--work DIR] [--kaldi PREFIX --experiment DIR]

A JOB is the start of a row's name, such as `lattice`, or `start-up` or `cores` for those tables. Each
measurement is a new process on one core. A command's CPU time is that of its whole process; a function's
is taken after a first call on the small input, which loads or compiles the kernels. Growth compares the
function's two times. The exit status is 1 if a job failed. This needs Linux.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
COMMAND, CHILD = [sys.executable, "-m", "wfst_asr"], [sys.executable, HERE / "commands.py", "--child"]
MOST_GROWTH = 14
"""No job needs more than n log n."""
SHORTEST = 0.1
"""Below this many seconds on the large input, growth says little."""
START_UP = {
    "--help": "--help",
    "decode, one file": "decode recognizer one.scp",
    "transcribe, one file and a grammar": "transcribe one.scp --grammar commands.jsgf",
    "lattice best, one lattice": "lattice best one.lat",
}


class Usage(NamedTuple):
    seconds: float
    peak_mb: int
    printed: str


def measure(command, folder, cores=1):
    """Run a process on this many cores. Its peak memory is at least ours, so we import nothing large."""
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(
            command,
            cwd=folder,
            stdout=out,
            stderr=errors,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        out.seek(0)
        errors.seek(0)
        if child.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors.read()[-1500:]}")
        return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, out.read())


def ask(work, *arguments, cores=1):
    """What `answer` gives in a new process."""
    return json.loads(measure([*CHILD, *arguments], work, cores).printed.splitlines()[-1])


def answer(question):
    import command_jobs

    if question == "names":
        return {name: arguments for name, (arguments, _) in command_jobs.JOBS.items()}
    if question == "cores":
        os.chdir("cores")
        command_jobs.clear()
        speech, model = command_jobs.load_speech()
        recognizer = command_jobs.Recognizer.load("recognizer")
        return wall_times(speech, model, recognizer, speech.subset(speech.utterances[::2]))
    work, seconds = Path.cwd(), []
    for size in ("small", "small", "large"):
        os.chdir(work / size)
        command_jobs.clear()
        began = time.process_time()
        command_jobs.JOBS[question][1]()
        seconds.append(time.process_time() - began)
    return seconds[1:]


def wall_times(speech, model, recognizer, test):
    """For each job, the least elapsed seconds of 3, with one worker and with two. `test` is decoded."""
    from wfst_asr.base.parallel import workers
    from wfst_asr.training import update

    jobs = {
        "decoding": (test, lambda part: list(recognizer.decode(part.features))),
        "decoding with lattices": (test, lambda part: list(recognizer.decode(part.features, lattices=True))),
        "Viterbi training pass": (
            speech,
            lambda part: update(model, part.statistics(model, part.align(model))),
        ),
        "Baum-Welch training pass": (speech, lambda part: update(model, part.baum_welch(model))),
    }

    def elapsed(job, part, count):
        with workers(count):
            began = time.perf_counter()
            job(part)
            return time.perf_counter() - began

    for _, job in jobs.values():
        elapsed(job, speech.sample(3000), 1)
    return {
        name: [min(elapsed(job, part, count) for _ in range(3)) for count in (1, 2)]
        for name, (part, job) in jobs.items()
    }


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")
    sys.stdout.flush()


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def time_job(work, name, arguments):
    before, after = ask(work, name)
    whole = []
    for folder in (work / "small", work / "large"):
        shutil.rmtree(folder / "out")
        words = f"{name} {arguments}".format(phrase=(folder / "phrase").read_text()).split()
        whole.append(measure([*COMMAND, *words], folder))
    small, large = whole
    growth = after / max(before, 1e-6)
    flag = " **superlinear**" * (growth > MOST_GROWTH and after > SHORTEST)
    functions = f"{before:.3f}", f"{after:.3f}"
    row(
        f"`{name}`",
        small.seconds,
        large.seconds,
        *functions,
        small.peak_mb,
        large.peak_mb,
        f"{growth:.1f}{flag}",
    )


def time_start_up(work):
    folder = work / "small"
    (folder / "one.scp").write_text((folder / "speech/wav.scp").read_text().splitlines()[0].split(None, 1)[1])
    (folder / "one.lat").write_bytes(min((folder / "lattices").iterdir()).read_bytes())
    heading("Start to finish, best of 3", "CPU-s", "Peak MB")
    for name, arguments in START_UP.items():
        row(name, *min(measure([*COMMAND, *arguments.split()], folder) for _ in range(3))[:2])


def time_cores(work):
    print_cores(ask(work, "cores", cores=2))


def print_cores(times):
    heading("Job, after start-up", "One core, s", "Two cores, s", "Speed-up")
    for name, (one, two) in times.items():
        row(name, one, two, one / two)


def run(options, work):
    """Print the tables. Gives whether every job worked."""

    def attempt(name, function, *arguments):
        try:
            if not options.jobs or name.startswith(tuple(options.jobs)):
                function(work, *arguments)
        except RuntimeError as error:
            print(error, file=sys.stderr)
            return False
        return True

    inputs = work / f"scale-{options.scale:g}"
    kaldi, work = ["--kaldi", options.kaldi, "--work", work], inputs
    if not (inputs / "ready").exists():
        subprocess.run([sys.executable, HERE / "command_inputs.py", inputs, str(options.scale)], check=True)
        (inputs / "ready").touch()
    heading("Job", "Command, CPU-s", "10x", "Function, CPU-s", "10x", "Peak MB", "10x", "Growth")
    worked = [attempt(name, time_job, name, arguments) for name, arguments in ask(work, "names").items()]
    worked += [attempt("start-up", time_start_up), attempt("cores", time_cores)]
    if options.kaldi:
        print(flush=True)
        peer = subprocess.run(
            [sys.executable, HERE / "versus_kaldi.py", options.experiment, *kaldi], check=False
        )
        worked.append(peer.returncode == 0)
    return all(worked)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", help="by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the size of the inputs")
    parser.add_argument("--work", type=Path, help="keeps the inputs, and Kaldi's files, for another run")
    parser.add_argument("--kaldi", type=Path, help="a conda environment with Kaldi")
    parser.add_argument("--experiment", type=Path, help="a `librispeech` run, for the comparison with Kaldi")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(answer(options.child)))
        return
    if bool(options.kaldi) != bool(options.experiment):
        parser.error("--kaldi and --experiment go together")
    with tempfile.TemporaryDirectory(prefix="wfst-asr-") as scratch:
        sys.exit(0 if run(options, (options.work or Path(scratch)).resolve()) else 1)


if __name__ == "__main__":
    main()
