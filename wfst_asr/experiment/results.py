"""What a run leaves at the top of its folder: results.json, the final model and the final system."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wfst_asr.base.files import atomic_path, write_text
from wfst_asr.experiment.evaluation import load_system
from wfst_asr.experiment.job import FORMAT_VERSION, load_lexicon, read_record
from wfst_asr.language.dictionary import write_dictionary


def publish(folders: Mapping[str, Path], out: Path) -> dict[str, Any]:
    """Write results.json, and copy out the last `model` with its `lexicon.txt`, and the last `recognizer`."""
    records = {name: read_record(folder) for name, folder in folders.items()}
    scored = [name for name, record in records.items() if "dev" in record["figures"]]
    results = {
        "version": FORMAT_VERSION,
        "systems": [_row(records[name]) for name in scored],
        "stages": [
            {key: record[key] for key in ("name", "type", "cpu_seconds", "wall_seconds")}
            | {"folder": f"stages/{folders[name].name}"}
            for name, record in records.items()
        ],
    }
    if trained := [name for name, record in records.items() if "system" in record["makes"]]:
        with atomic_path(out / "model") as scratch:
            shutil.copyfile(folders[trained[-1]] / "model", scratch)
        write_dictionary(load_lexicon(folders[trained[-1]]), out / "lexicon.txt")
    if scored:
        load_system(folders[scored[-1]]).save(out / "recognizer")
    write_text(out / "results.json", json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    return results


def _row(record: dict[str, Any]) -> dict[str, Any]:
    """The test set's figures if there is one, else the development set's, and then both under their names."""
    figures = record["figures"]
    reported = "test" if "test" in figures else "dev"
    return {"name": record["name"], **figures[reported], "set": reported, **figures}
