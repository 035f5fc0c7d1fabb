"""Sphinx's corpora, such as AN4: `etc/CORPUS_SUBSET.fileids` lists files under `wav/`."""

import re
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.corpus.layouts.folders import Listing, by_stem
from wfst_asr.corpus.names import suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.files import first_words
from wfst_asr.corpus.transcripts.nist import read_trn
from wfst_asr.corpus.utterance import Utterance


def _lists(root: Path) -> dict[str, Path]:
    return {path.stem.split("_")[-1]: path for path in sorted(root.glob("etc/[!.]*.fileids"), reverse=True)}


def subsets(folder: Listing) -> dict[str, list[Utterance]]:
    return {name: _read(path) for name, path in _lists(folder.path).items()}


def read_folder(folder: Listing) -> list[Utterance] | None:
    """The whole corpus, or the listed utterances of a folder that lies within its `wav/`."""
    if lists := _lists(folder.path):
        return [utterance for path in lists.values() for utterance in _read(path)]
    for above in () if folder.trail else (folder.path, *folder.path.parents):
        if above.name == "wav" and (lists := _lists(above.parent)):
            listed = (utterance for path in lists.values() for utterance in _read(path))
            return [utterance for utterance in listed if utterance.path.is_relative_to(folder.path)] or None
    return None


def read_file(path: Path) -> list[Utterance] | None:
    return _read(path) if suffix_of(path) == ".fileids" else None


def _read(listing: Path) -> list[Utterance]:
    """Lines of `folder/speaker/name`, with a .transcription file beside the list."""
    transcription = listing.with_suffix(".transcription")
    spoken = first_words(read_trn(transcription)) if transcription.is_file() else {}
    words = {
        name.rpartition("/")[2].lower(): tuple(re.sub(r"(?<=.)\(\d+\)$", "", word) for word in text)
        for name, text in spoken.items()
    }
    folders: dict[Path, dict[str, Path]] = {}
    utterances = []
    for _, line in files.read_lines(listing):
        entry = Path(line.replace("\\", "/"))
        name, folder = nfc(entry.name), listing.parent.parent / "wav" / entry.parent
        if folder not in folders:
            folders[folder] = by_stem(Listing.of(folder).speech)
        path = folders[folder].get(name, folder / f"{name}.wav")
        utterances.append(Utterance(name, path, nfc(entry.parent.name) or name, words.get(name.lower())))
    return utterances
