"""Kill a recipe at random moments and let it run out of room, and compare the outcome with a clean run's.

    python benchmarks/resume.py [RECIPE] [--corpus DIR] [--kills 20] [--small-disk DIR]

The kills fall on as many runs as it takes. `--small-disk` names a folder on a file system that may be
filled, such as a tmpfs of a few hundred MB; without it, a limit on file sizes stands in for a full disk.
"""

import argparse
import contextlib
import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from wfst_asr.experiment.reuse.file_hashes import file_hash

LARGEST_DISK = 4 << 30


def outcome(out: Path) -> dict[str, Any]:
    """Each system's errors, and the hashes of its words and of the published model and recognizer."""
    systems = json.loads((out / "results.json").read_text())["systems"]
    files = [
        "model",
        "lexicon.txt",
        "recognizer",
        *(f"{each['folder']}/{each['set']}.json" for each in systems),
    ]
    return {each["name"]: each["errors"] for each in systems} | {
        name: file_hash(out / name) for name in files
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recipe", nargs="?", default="demo")
    parser.add_argument("--corpus")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small-disk", type=Path)
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > LARGEST_DISK:
        parser.error("--small-disk gets filled, so its file system may have 4 GB at most")
    command = [sys.executable, "-m", "wfst_asr", "run", options.recipe]
    command += ["--corpus", options.corpus] if options.corpus else []

    def run(out: Path, **more: Any) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([*command, "--out", out], capture_output=True, text=True, **more)
        if "Traceback" in done.stderr or (
            done.returncode and not (out.name == "full" and done.returncode == 1)
        ):
            sys.exit(done.stderr)
        return done

    verdicts = []

    def check(what: str, out: Path) -> None:
        verdicts.append(outcome(out) == expected)
        print(f"{what}: {'the same' if verdicts[-1] else 'DIFFERENT'} results", flush=True)

    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryDirectory(dir=options.small_disk) as small,
    ):
        began = time.monotonic()
        run(clean := Path(scratch, "clean"))
        seconds, expected = time.monotonic() - began, outcome(clean)
        generator, kills, before = random.Random(options.seed), 0, 0
        while kills < options.kills:
            out = Path(scratch, "killed")
            try:
                run(out, timeout=generator.uniform(0.05, 0.6) * seconds)
            except subprocess.TimeoutExpired:
                kills += 1
                if kills < options.kills:
                    continue
                run(out)
            check(f"killed {kills - before} times", out)
            before = kills
            shutil.rmtree(out)

        out, sizes = Path(small, "full"), [path.stat().st_size for path in clean.rglob("*") if path.is_file()]
        if options.small_disk:
            ballast = Path(small, "ballast")
            with contextlib.suppress(OSError):
                ballast.write_bytes(bytes(max(shutil.disk_usage(small).free - sum(sizes) // 2, 0)))
            stopped = run(out)
            ballast.unlink()
        else:
            limit = max(sizes) // 2
            stopped = run(out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
        if not stopped.returncode:
            sys.exit("the run never ran out of room")
        run(out)
        check(f"out of room ({stopped.stderr.splitlines()[-1]})", out)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
