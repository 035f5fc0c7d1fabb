"""The table of corpus layouts, and the search for the one that a file or folder has."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base.errors import InputError
from wfst_asr.corpus.layouts import annotations, digits, kaldi, librispeech, lists, sphinx, tables
from wfst_asr.corpus.layouts.folders import SPEECH_SUFFIXES, Listing, read_plain_folder, whole_file
from wfst_asr.corpus.names import name_of, suffix_of
from wfst_asr.corpus.transcripts.files import BY_SUFFIX
from wfst_asr.corpus.utterance import Utterance


class CorpusLayout(NamedTuple):
    """Each reader gives None for a file or folder that doesn't have its layout."""

    read_file: Callable[[Path], list[Utterance] | None] = lambda _: None
    read_folder: Callable[[Listing], list[Utterance] | None] = lambda _: None
    subsets: Callable[[Listing], dict[str, list[Utterance]]] = lambda _: {}
    """The sets that the layout itself defines. Any subfolder or list is a subset too."""
    searches_below: bool = False
    """Whether the subfolders hold more utterances than `read_folder` gave."""


LAYOUTS = (
    CorpusLayout(kaldi.read_file, kaldi.read_folder),
    CorpusLayout(sphinx.read_file, sphinx.read_folder, sphinx.subsets),
    CorpusLayout(lists.read_file, lists.read_folder),
    CorpusLayout(tables.read_file, tables.read_folder),
    CorpusLayout(annotations.read_file),
    CorpusLayout(read_folder=librispeech.read_folder, searches_below=True),
    CorpusLayout(read_folder=digits.read_folder, subsets=digits.subsets, searches_below=True),
    CorpusLayout(read_folder=read_plain_folder, searches_below=True),
)
"""The first that fits is taken."""


def is_corpus(path: Path) -> bool:
    """Whether a path is a list or table of speech files, or a folder with a list or such files in it."""
    if not path.is_dir():
        return suffix_of(path) in (*lists.LIST_SUFFIXES, ".fileids") or (
            path.is_file() and tables.lists_audio(path)
        )
    return any(
        suffix_of(file) in SPEECH_SUFFIXES or suffix_of(file) in (".scp", ".fileids")
        for file in path.rglob("*")
    )


def read_layout(path: Path, subset: str | None = None) -> list[Utterance]:
    """The utterances of a file, list or folder, with the words and speakers that its layout gives."""
    if not path.exists():
        raise InputError("there is no such file or folder", path)
    path = Path(os.path.normpath(path.absolute()))
    if path.is_dir():
        found = list(_walk(path, (), set())) if subset is None else _read_subset(path, subset)
        # Among audio, NumPy's files are what some other program made of it.
        return [each for each in found if each.path.suffix.lower() != ".npy"] or found
    if subset is not None:
        raise InputError(f"a file has no subset {subset}; give the corpus's folder", path)
    for layout in LAYOUTS:
        if (utterances := layout.read_file(path)) is not None:
            return utterances
    if suffix_of(path) in BY_SUFFIX or path.name == "text":
        raise InputError(
            "this file names no audio; give the list or folder, and this as its transcripts", path
        )
    return [whole_file(path)]


def _walk(path: Path, trail: tuple[str, ...], seen: set[Path]) -> Iterator[Utterance]:
    if path.resolve() in seen:  # Links can make a circle.
        return
    seen.add(path.resolve())
    folder = Listing.of(path, trail)
    for layout in LAYOUTS:
        if (utterances := layout.read_folder(folder)) is not None:
            yield from utterances
            for subfolder in folder.subfolders if layout.searches_below else ():
                yield from _walk(subfolder, (*trail, subfolder.name), seen)
            return


def _read_subset(root: Path, subset: str) -> list[Utterance]:
    """Look in the root and two levels below, for an archive unpacks into a folder of its own."""
    level, names = [root], list[str]()
    for _ in range(3):
        below = []
        for folder in map(Listing.of, level):
            own = {name: part for layout in LAYOUTS for name, part in layout.subsets(folder).items()}
            if subset in own:
                return own[subset]
            listed = (path for path in folder.files if name_of(path) == subset and is_corpus(path))
            if found := folder.path / subset if (folder.path / subset).exists() else next(listed, None):
                return read_layout(found)
            names = list(own) or names
            below += folder.subfolders
        names = names or [path.name for path in below]
        level = below
    raise InputError(f"there is no subset {subset}; found {', '.join(names[:10]) or 'none'}", root)
