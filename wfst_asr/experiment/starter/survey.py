"""What a user's corpus holds: its sets, speakers, audio and text. `starter` fits a recipe to that."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.corpus.layouts.detection import is_corpus, read_layout
from wfst_asr.corpus.names import name_prefix
from wfst_asr.corpus.normalize import is_unspaced
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.job import Job, Sets
from wfst_asr.experiment.stages.data import CorpusStage
from wfst_asr.features.audio import duration, feature_header, open_audio
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_file import Header
from wfst_asr.features.settings import FILTER_KINDS

log = logging.getLogger(__name__)

_SET_NAMES = {
    "train": "train|training",
    "dev": "dev|devel|development|val|valid|validation",
    "test": "test|eval",
}
_SHORTEST_SECONDS, _LONG_SECONDS = 0.03, 120
_HELD_OUT_SHARE, _HELD_OUT_SECONDS, _SECONDS_FOR_A_TEST_SET = 0.1, 3600, 3600
_USUAL_RATE = 16000


class _Sound(NamedTuple):
    seconds: float = 0.0
    rate: float | None = None
    header: Header | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Survey:
    options: dict[str, Any]
    """Of the corpus stage that gives these sets."""
    sets: Sets
    seconds: dict[tuple[str, Path], float]
    """By each utterance's name and file."""
    front_end: dict[str, Any]
    rates: list[float] = field(default_factory=list)
    """Those of the audio; none for feature files."""

    def hours(self, name: str) -> float:
        return sum(self.seconds[each.name, each.path] for each in getattr(self.sets, name)) / 3600

    def speakers(self, name: str) -> set[str]:
        return {each.speaker for each in getattr(self.sets, name)}


def survey(
    corpus: Path, *, transcripts: str | None = None, speakers: str | None = None, has_words: bool = False
) -> Survey:
    """Read the transcripts and the audio's headers. Utterances that can't be used are named and excluded.

    `has_words` says that a dictionary will cut text without spaces into words, in place of characters.
    """
    given = {
        name: value for name, value in {"transcripts": transcripts, "speakers": speakers}.items() if value
    }
    options: dict[str, Any] = _own_sets(corpus) | given
    if not given and _names_repeat(corpus, options):
        options["folder_in_name"] = True
    stage, job = CorpusStage(**options), Job("corpus", corpus, {}, corpus, corpus, corpus)
    parts = [stage.subsets(job, names) for names in (stage.train, stage.dev, stage.test)]
    utterances = [each for part in parts for each in part]
    _warn_of_unused(corpus, options, utterances)
    sounds = dict(zip(utterances, parallel_map(_sound, utterances, progress="reading"), strict=True))
    if bad := {each.name: sound.problem for each, sound in sounds.items() if sound.problem}:
        for name, problem in bad.items():
            log.warning("leaving out %s: %s", name, problem)
        options["exclude"] = list(bad)
    sounds = {each: sound for each, sound in sounds.items() if each.name not in bad}
    if sum(each in sounds and bool(each.words) for each in parts[0]) < 2:
        raise InputError("training needs at least two utterances with audio and words", corpus)
    if long := [each.name for each, sound in sounds.items() if sound.seconds > _LONG_SECONDS]:
        log.warning(
            "%d recordings, such as %s, last over %d s; cut them into sentences if you can",
            *(len(long), long[0], _LONG_SECONDS),
        )

    options |= _text_and_speakers(list(sounds), has_speakers=bool(speakers or "folder_in_name" in options))
    if has_words:
        options.pop("characters", None)
    total = sum(sounds[each].seconds for each in parts[0] if each in sounds)
    share = max(round(min(_HELD_OUT_SHARE, _HELD_OUT_SECONDS / total), 3), 0.001)
    if not parts[1]:
        options["hold_out"] = share
    if not parts[1] and not parts[2] and total >= _SECONDS_FOR_A_TEST_SET:
        options["hold_out_test"] = share
    sets = CorpusStage(**options).read(job)
    seconds = {(each.name, each.path): sound.seconds for each, sound in sounds.items()}
    rates = sorted({sound.rate for sound in sounds.values() if sound.rate})
    return Survey(options, sets, seconds, _front_end(list(sounds.values())), rates)


def _own_sets(corpus: Path) -> dict[str, Any]:
    """The corpus's own training, development and test sets, or else all of it to train on."""
    if not corpus.is_dir():
        return {"train": "."}
    for pattern in ("[!.]*", "[!.]*/[!.]*"):  # An archive unpacks into a folder of its own.
        entries = sorted(corpus.glob(pattern))
        found = {
            role: [
                path.relative_to(corpus).as_posix()
                for path in entries
                if re.fullmatch(rf"({names})([-_].*)?(\.(scp|tsv|csv))?", path.name, re.IGNORECASE)
                and is_corpus(path)
                and (path.is_dir() or read_layout(path))
            ]
            for role, names in _SET_NAMES.items()
        }
        # An HTK corpus may have both the list `train.scp` and the folder that it lists.
        found = {
            role: [name for name in names if not any(each.startswith(f"{name}.") for each in names)]
            for role, names in found.items()
        }
        if found["train"] and not any(corpus.glob("etc/*.fileids")):
            return {role: names[0] if len(names) == 1 else names for role, names in found.items() if names}
        if sum(path.is_dir() and is_corpus(path) for path in entries) != 1:
            break
    try:
        return {name: name for name in ("train", "test") if read_corpus(corpus, subset=name)}
    except WfstAsrError:
        return {"train": "."}


def _set_paths(corpus: Path, options: dict[str, Any]) -> list[Path]:
    lists = (options.get(role, []) for role in _SET_NAMES)
    return [corpus / name for names in lists for name in ([names] if isinstance(names, str) else names)]


def _names_repeat(corpus: Path, options: dict[str, Any]) -> bool:
    """Whether different files in different sets have the same name, as `train/1.wav` and `test/1.wav` do."""
    paths = [path for path in _set_paths(corpus, options) if path.exists()]
    files = {(each.name, each.path) for path in paths if len(paths) > 1 for each in read_corpus(path)}
    return len(dict(files)) < len(files)


def _warn_of_unused(corpus: Path, options: dict[str, Any], utterances: list[Utterance]) -> None:
    used = {*_set_paths(corpus, options), *(each.path.parent for each in utterances)}
    used.update(parent for path in list(used) for parent in path.parents)
    for folder in sorted(corpus.glob("[!.]*/")):
        if folder.is_dir() and folder not in used and is_corpus(folder):
            log.warning("%s isn't used: it is in none of the sets, or has no transcripts", folder)


def _sound(utterance: Utterance) -> _Sound:
    try:
        header, rate = feature_header(utterance.path), None
        seconds = duration(utterance.path, *utterance.times())
        if header is None:
            with open_audio(utterance.path) as (_, rate):
                pass
    except (WfstAsrError, OSError) as error:
        return _Sound(problem=str(error))
    return _Sound(seconds, rate, header, "the audio is empty" if seconds < _SHORTEST_SECONDS else None)


def _text_and_speakers(utterances: list[Utterance], has_speakers: bool) -> dict[str, bool]:
    options = {}
    unknown = not has_speakers and all(each.speaker == each.name for each in utterances)
    if unknown and 2 <= len({name_prefix(each.name) for each in utterances}) <= len(utterances) // 3:
        options["speaker_in_name"] = True
    if is_unspaced(each.words or () for each in utterances):
        options["characters"] = True
    return options


def _front_end(sounds: list[_Sound]) -> dict[str, Any]:
    """For audio, the rate that nine tenths of it reach, up to 16 kHz. For feature files, their kind."""
    headers = Counter(sound.header._replace(frames=0) for sound in sounds if sound.header)
    if 2 * headers.total() <= len(sounds):
        rates = sorted(sound.rate for sound in sounds if sound.rate)
        return {"sample_rate": round(min(rates[len(rates) // 10], _USUAL_RATE))}
    header = headers.most_common(1)[0][0]
    kind, base = header.kind, header.kind.base.lower()
    settings = {
        "kind": base,
        "from_audio": False,
        "shift_ms": 1000 * header.seconds,
        "filters" if base in FILTER_KINDS else "coefficients": kind.coefficients(header.width),
        "c0": kind.has("0"),
        "energy": kind.has("E"),
    } | ({"drop_energy": True} if kind.has("N") else {})
    FrontEnd.from_tree(settings)
    return settings
