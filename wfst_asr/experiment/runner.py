"""Running a recipe. A stage's folder is named for all that it depends on, so it runs only once."""

import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath, write_text
from wfst_asr.experiment.file_hashes import FileHashes
from wfst_asr.experiment.job import FORMAT_VERSION, RECORD, Job, read_record
from wfst_asr.experiment.recipe import Recipe
from wfst_asr.experiment.results import publish

log = logging.getLogger(__name__)


def run_recipe(
    recipe: Recipe, *, corpus: StrPath | None = None, out: StrPath | None = None, until: str | None = None
) -> dict[str, Any]:
    """Run the stages that aren't done, up to `until`, in `out` (default: exp/NAME). Gives results.json's content."""
    out = Path(out or Path("exp") / recipe.name).absolute()
    with locked(out):
        return publish(run_stages(recipe, corpus, out, until), out)


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Wait for any other run in this folder. The system frees the lock of one that is killed."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("waiting for another run in %s to finish", out)
        lock.acquire()
    try:
        for leftover in [*out.glob(".*.partial*"), *out.glob("cache/**/.*.partial*")]:
            leftover.unlink()
        yield
    finally:
        lock.release()


def run_stages(recipe: Recipe, corpus: StrPath | None, out: Path, until: str | None) -> dict[str, Path]:
    """Gives each stage's folder."""
    if until is not None and until not in recipe.stages:
        raise WfstAsrError(f"there is no stage {until}; the stages are {', '.join(recipe.stages)}")
    corpus = corpus or recipe.corpus
    hashes, sources, folders = FileHashes(out / "cache" / "file-hashes"), recipe.sources(), dict[str, Path]()
    for name, stage in recipe.stages.items():
        inputs = {role: folders[source] for role, source in sources[name].items()}
        job = Job(name, out, inputs, Path(corpus).resolve() if corpus else None, recipe.folder, out / "cache")
        upstream = {role: folder.name for role, folder in inputs.items()}
        key = storage.fingerprint(
            [stage.type or type(stage).__name__, stage.identity(job), hashes.of(stage.files(job)), upstream]
        )
        folders[name] = folder = out / "stages" / f"{name}-{key[:16]}"
        if (folder / RECORD).exists():
            log.info("[%s] up to date%s", name, _summary(read_record(folder)))
        else:
            _run(recipe, Job(**vars(job) | {"folder": folder}))
        if name == until:
            break
    return folders


def _run(recipe: Recipe, job: Job) -> None:
    stage = recipe.stages[job.name]
    log.info("[%s] running", job.name)
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir(parents=True)
    began, cpu = time.monotonic(), sum(os.times()[:4])
    try:
        figures = stage.run(job)
    except WfstAsrError as error:
        raise WfstAsrError(f"[{job.name}] {error}") from None
    record = {
        "version": FORMAT_VERSION,
        "name": job.name,
        "type": stage.type or type(stage).__name__,
        "makes": stage.makes,
        "options": stage.model_dump(mode="json"),
        "sources": {role: folder.name for role, folder in job.sources.items()},
        "cpu_seconds": round(sum(os.times()[:4]) - cpu, 2),
        "wall_seconds": round(time.monotonic() - began, 2),
        "figures": figures,
    }
    write_text(job.folder / RECORD, json.dumps(record, indent=1, ensure_ascii=False) + "\n")
    log.info(
        "[%s] took %.1f s (%.1f CPU-s)%s",
        job.name,
        record["wall_seconds"],
        record["cpu_seconds"],
        _summary(record),
    )


def _summary(record: dict[str, Any]) -> str:
    figures = record["figures"]
    sizes = [f"{figures[name]:,} {name}" for name in ("states", "gaussians") if name in figures]
    rates = [
        f"{name} WER {figures[name]['wer']:.2f}% ({figures[name]['errors']}/{figures[name]['words']})"
        for name in ("dev", "test")
        if name in figures
    ]
    return "".join(f"; {part}" for part in sizes + rates)
