"""What a run leaves at the top of its folder: results.json, the report, the final model and system."""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from wfst_asr.base import storage
from wfst_asr.base.files import write_text
from wfst_asr.experiment.evaluation import load_system
from wfst_asr.experiment.folder import RESULTS, Publisher
from wfst_asr.experiment.job import FORMAT_VERSION, RECORD, load_lexicon, read_record
from wfst_asr.experiment.overlap import Overlaps
from wfst_asr.experiment.plan import Task, distinct
from wfst_asr.experiment.stages.data import CorpusStage
from wfst_asr.language.lexicon.dictionary import write_dictionary

log = logging.getLogger(__name__)

Records = Mapping[str, dict[str, Any]]
"""The content of each stage's stage.json, by the name of its folder and in the order of running."""

REPORT = "report.html"
PUBLISHED = (RESULTS, REPORT, "model", "lexicon.txt", "recognizer")
_BOOKKEEPING = ("name", "pass_seconds", "unreadable", "failed")


def publish(
    name: str, plans: Sequence[Sequence[Task]], overlaps: Overlaps, publisher: Publisher
) -> dict[str, Any]:
    """Write results.json and the report, and copy out the last `model`, `lexicon.txt` and `recognizer`.

    Of a sweep, those are from the combination whose last system does best on the development set.
    """
    tasks = {task.job.folder: task for task in distinct(plans)}
    records = {folder.name: read_record(folder) for folder in tasks}

    def scored(folders: Sequence[Path]) -> list[Path]:
        return [folder for folder in folders if is_scored(records[folder.name])]

    def final_wer(folders: Sequence[Path]) -> list[float]:
        return [records[last.name]["figures"]["dev"]["wer"] for last in scored(folders)[-1:]]

    best = min(([task.job.folder for task in own] for own in plans), key=final_wer)
    unreadable = {n: cause for record in records.values() for n, cause in _unreadable(record).items()}
    failed = {task.title: _failed(records[folder.name], unreadable) for folder, task in tasks.items()}
    results = {
        "version": FORMAT_VERSION,
        "recipe": name,
        "systems": [_system(tasks[folder], tasks, records, overlaps) for folder in scored(list(tasks))],
        "final": tasks[scored(best)[-1]].title if scored(best) else None,
        "stages": [_stage(task, records[folder.name]) for folder, task in tasks.items()],
        "unreadable": unreadable,
        "failed": {title: causes for title, causes in failed.items() if causes},
    }
    text = json.dumps(results, indent=1, ensure_ascii=False, default=str) + "\n"
    text = text.encode(errors="backslashreplace").decode()  # File names need not be UTF-8.
    publisher.publish(RESULTS, storage.fingerprint(text), lambda path: write_text(path, text))

    def made_from(folders: Sequence[Path]) -> str:
        """A hash of the stages' records. A stage that is made again keeps its folder, but not its record."""
        return storage.fingerprint(publisher.hashes.of(folder / RECORD for folder in folders))

    if trained := [f for f in best if "system" in records[f.name]["makes"] and (f / "model").exists()]:
        last, source = trained[-1], made_from(trained[-1:])
        publisher.publish("model", source, partial(shutil.copyfile, last / "model"))
        publisher.publish("lexicon.txt", source, lambda path: write_dictionary(load_lexicon(last), path))
    if passes := [folder for folder in scored(best) if (folder / "pass").exists()]:
        source = made_from([passes[-1].with_name(each) for each in _passes(passes[-1].name, records)])
        publisher.publish("recognizer", source, lambda path: load_system(passes[-1]).save(path))
    _report(results, storage.fingerprint([text, made_from(list(tasks))]), publisher)
    return results


def is_scored(record: Mapping[str, Any]) -> bool:
    """Whether a stage is a system with a word error rate."""
    figures = record["figures"].get("dev")
    return isinstance(figures, dict) and figures.keys() >= {"wer", "errors", "words"}


def _report(results: dict[str, Any], source: str, publisher: Publisher) -> None:
    def write(path: Path) -> None:
        from wfst_asr.experiment.report.page import render_report

        write_text(path, render_report(publisher.out, results))

    try:
        log.info("the report is %s", publisher.publish(REPORT, source, write))
    except OSError:
        raise
    except Exception as error:  # Hours of results must not end in a traceback over a picture.
        log.warning("the results are safe, but the report failed: %r", error)


def _stage(task: Task, record: dict[str, Any]) -> dict[str, Any]:
    figures = {key: record[key] for key in ("type", "cpu_seconds", "wall_seconds")}
    return {"name": task.title, **figures, "folder": f"stages/{task.job.folder.name}"}


def _system(task: Task, tasks: Mapping[Path, Task], records: Records, overlaps: Overlaps) -> dict[str, Any]:
    """A system's entry in results.json. It has the reported set's figures, and each set's under its name."""
    folder, trained_on = task.job.folder.name, overlaps.get(task.job.folder, {})
    corpus = tasks[task.job.sources.get("corpus", task.job.folder)].stage
    figures = {key: value for key, value in records[folder]["figures"].items() if key not in _BOOKKEEPING}
    figures |= {
        name: figures[name] | {"trained_on": n} for name, n in trained_on.items() if n and name in figures
    }
    reported = (
        "test"
        if "test" in figures and not (isinstance(corpus, CorpusStage) and corpus.reports_dev)
        else "dev"
    )
    training = (records[each] for each in _behind(folder, records) if "system" in records[each]["makes"])
    passes = [records[each] for each in _passes(folder, records)]
    seconds = sum(_pass_seconds(record["figures"], reported) for record in passes)
    audio = figures[reported].get("audio_seconds")
    return {
        "name": task.title,
        **figures[reported],
        "set": reported,
        "passes": [record["name"] for record in passes],
        "training_cpu_seconds": round(sum(record["cpu_seconds"] for record in training), 2),
        "decoding_cpu_seconds": round(seconds, 2),
        "real_time_factor": round(seconds / audio, 6) if audio else None,
        "settings": task.settings,
        "folder": f"stages/{folder}",
        **figures,
    }


def _pass_seconds(figures: dict[str, Any], name: str) -> float:
    return figures.get(name, {}).get("cpu_seconds", figures.get("pass_seconds", {}).get(name, 0.0))


def _unreadable(record: dict[str, Any]) -> dict[str, str]:
    return record["figures"].get("failed" if "features" in record["makes"] else "unreadable", {})


def _failed(record: dict[str, Any], unreadable: Mapping[str, str]) -> dict[str, str]:
    """The utterances with usable audio that a stage couldn't align or decode, with the causes."""
    causes = record["figures"].get("failed")
    return {n: str(causes[n]) for n in causes if n not in unreadable} if isinstance(causes, dict) else {}


def _passes(folder: str, records: Records) -> list[str]:
    """The recognition passes that end in this one. Those that only served training aren't among them."""
    passes = {name: each for name, each in records.items() if name == folder or "output" in each["makes"]}
    return _behind(folder, passes)


def _behind(folder: str, records: Records) -> list[str]:
    """A stage and all those among `records` that it depends on, in the order of running."""
    wanted = {folder}
    for name in reversed(list(records)):
        if name in wanted:
            wanted.update(records[name]["sources"].values())
    return [name for name in records if name in wanted]
