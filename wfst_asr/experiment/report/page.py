"""The report of a run: one HTML page that needs no other file, and runs no script."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.guard import will_read
from wfst_asr.corpus.results import read_words
from wfst_asr.corpus.scoring.error_rates import Score
from wfst_asr.corpus.scoring.significance import compare, wer_interval
from wfst_asr.experiment.job import Sets, read_record
from wfst_asr.experiment.report import charts
from wfst_asr.experiment.stored_lattices import StoredLattices

log = logging.getLogger(__name__)

_SPEAKERS, _COLUMNS, _CONFUSIONS, _WORST, _WORDS = 40, 8, 12, 8, 400
_LINKS_A_SECOND, _MOST_LINKS = 12, 500
_SAMPLES = 5000
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


def render_report(out: Path, results: dict[str, Any]) -> str:
    """The page for the `results` of the experiment in the folder `out`."""
    stages = [stage | {"record": read_record(out / stage["folder"])} for stage in results["stages"]]
    systems = list(_systems(out, results["systems"]))
    final = next((system for system in systems if system["name"] == results["final"]), None)
    bounds = [bound for system in systems for bound in system["interval"] or [system["wer"]]]
    timed = [system for system in systems if system["real_time_factor"]]
    page = {
        "results": results,
        "systems": systems,
        "final": final,
        "wer_axis": charts.Axis.linear(bounds, 12, 188) if bounds else None,
        "speed": charts.scatter([(each["name"], each["real_time_factor"], each["wer"]) for each in timed]),
        "curves": list(_curves(stages)),
        "stages": stages,
    }
    if final and final["score"]:
        page |= {
            "speakers": _speakers(systems, final),
            "confusions": _confusions(final["score"]),
            "worst": list(_worst(out / final["folder"], final["set"], final["score"])),
        }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = _duration
    return _UNPRINTABLE.sub(
        "\ufffd", environment.get_template("report.html.jinja").render(page, most_words=_WORDS)
    )


def _systems(out: Path, rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Each system with its score, its interval, and its test against the one before."""
    corpora: dict[str, Sets] = {}
    before = None
    for row in rows:
        folder, score, comparison = out / row["folder"], None, None
        corpus, words = read_record(folder)["sources"].get("corpus"), folder / f"{row['set']}.json"
        if corpus and words.exists():
            corpora[corpus] = corpora.get(corpus) or Sets.load(folder.with_name(corpus))
            score = corpora[corpus].score(row["set"], read_words(words))
        if score and before:
            try:
                comparison = compare(before, score, samples=_SAMPLES)
            except WfstAsrError:  # They were scored on different sets.
                comparison = None
        interval = score and wer_interval(score, samples=_SAMPLES)
        yield row | {"score": score, "interval": interval, "comparison": comparison}
        before = score


def _speakers(systems: list[dict[str, Any]], final: dict[str, Any]) -> dict[str, Any]:
    """The speakers with the highest final WER, in the first few systems and the last few."""
    others = [system for system in systems if system["score"] and system is not final]
    kept = [final, *others[: _COLUMNS // 2], *others[1 - _COLUMNS // 2 :]]
    shown = [system for system in systems if any(system is each for each in kept)]
    columns, last = [system["score"].by_speaker for system in shown], final["score"].by_speaker
    names = sorted(last, key=lambda name: -last[name].wer)[:_SPEAKERS]
    rows = [(name, last[name].words, [column.get(name) for column in columns]) for name in names]
    highest = max(counts.wer for _, _, cells in rows for counts in cells if counts)
    return {"systems": shown, "rows": rows, "count": len(last), "highest": max(min(highest, 100), 1)}


def _confusions(score: Score) -> dict[str, list[tuple[tuple[str, str], int]]]:
    counts = {kind: Counter[tuple[str, str]]() for kind in "SDI"}
    for pair, count in score.confusions():
        counts[pair.kind][pair.reference or "", pair.hypothesis or ""] = count
    return {kind: counter.most_common(_CONFUSIONS) for kind, counter in counts.items()}


def _curves(stages: list[dict[str, Any]]) -> Iterator[tuple[str, str, charts.Chart]]:
    for stage in stages:
        curves = stage["record"]["figures"].get("curve")
        for name, values in curves.items() if isinstance(curves, dict) else ():
            if isinstance(values, list) and (chart := charts.curve(values)):
                yield stage["name"], name, chart


def _worst(folder: Path, name: str, score: Score) -> Iterator[dict[str, Any]]:
    """The utterances with the most errors, each with a picture of its lattice if there is one."""
    wrong = [(utterance, own) for utterance, own in score.utterances.items() if own.errors]
    worst = dict(sorted(wrong, key=lambda item: (-item[1].errors, -item[1].wer))[:_WORST])
    pictures = {}
    will_read(*folder.glob("*.lats"))  # A refusal must not be taken for a failure to draw.
    try:
        lattices = StoredLattices.of_set(folder, name)
        for utterance in filter(worst.__contains__, lattices):
            lattice = lattices[utterance]
            links = min(round(_LINKS_A_SECOND * (lattice.seconds + 2)), _MOST_LINKS)
            pictures[utterance] = Markup(lattice.draw(max_links=links))  # It escapes its text.
    except Exception as error:  # The rest of the page is still worth having.
        log.warning("the report lacks lattice pictures: %r", error)
    for utterance, own in worst.items():
        yield {"name": utterance, "score": own, "picture": pictures.get(utterance)}


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
