"""Writing results in the format that a file's extension names, and reading any transcripts back."""

import logging
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.corpus.layouts import detection as layouts
from wfst_asr.corpus.speakers import find_speakers, read_speaker_table
from wfst_asr.corpus.transcripts.files import first_words, read_label_folder, read_transcript_file, suffix_of
from wfst_asr.corpus.transcripts.json_results import format_json
from wfst_asr.corpus.transcripts.labels import LEVELS, Level, untimed
from wfst_asr.corpus.transcripts.line_formats import format_ctm, format_text, format_trn
from wfst_asr.corpus.transcripts.mlf import format_mlf
from wfst_asr.corpus.transcripts.textgrid import write_textgrids
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance

log = logging.getLogger(__name__)

_FORMATS = {".mlf": format_mlf, ".ctm": format_ctm, ".trn": format_trn, ".txt": format_text}


def check_results_path(path: StrPath | None) -> None:
    """Refuse a path that `write_results` can't write, before the work is done."""
    if path is None:
        return
    if suffix_of(path) not in (*_FORMATS, ".json") and Path(path).suffix.lower() != ".textgrid":
        raise InputError("the name must end in .mlf, .ctm, .trn, .txt, .json or .TextGrid", path)
    if Path(path).is_dir():
        raise InputError("this is a folder; give a file's name", path)


def write_results(
    transcripts: Iterable[Transcript], path: StrPath | None = None, *, level: Level = "word"
) -> None:
    """Write transcripts to a file, or without one print `name words...` lines as they come.

    Transcripts with one name are an N-best list, of which CTM and TextGrid hold only the first.
    JSON holds every level that the transcripts have. With several utterances, `out.TextGrid`
    stands for the files `out/NAME.TextGrid`.
    """
    check_results_path(path)
    if level not in LEVELS:
        raise WfstAsrError(f"the level must be word, phone or state, not {level!r}")
    if path is None:
        for transcript in transcripts:
            sys.stdout.write(format_text([transcript], level))
            sys.stdout.flush()
        return
    suffix = suffix_of(path)
    if suffix == ".textgrid":
        write_textgrids(_firsts(transcripts), path, level)
        return
    if suffix == ".ctm":
        transcripts = _firsts(transcripts)
    text = format_json(transcripts) if suffix == ".json" else _FORMATS[suffix](transcripts, level)
    files.write_bytes(path, text.encode(errors="backslashreplace"))  # File names need not be UTF-8.


def _firsts(transcripts: Iterable[Transcript]) -> list[Transcript]:
    every = list(transcripts)
    firsts: dict[str, Transcript] = {}
    for transcript in every:
        firsts.setdefault(transcript.name, transcript)
    if len(firsts) < len(every):
        log.warning("this format holds only the first of each N-best list; .mlf and .json hold them all")
    return list(firsts.values())


def read_transcripts(path: StrPath, *, subset: str | None = None) -> list[Transcript]:
    """The transcripts of a result file, a folder of label files, or a corpus (or its `subset`).

    The alternatives of an N-best list follow each other under one name.
    """
    return _read(Path(path), subset)[0]


def _read(path: Path, subset: str | None) -> tuple[list[Transcript], list[Utterance]]:
    """The transcripts, and the utterances if the path is a corpus."""
    corpus = read_corpus(path, subset=subset) if subset is not None or layouts.is_corpus(path) else []
    if transcripts := [untimed(u.name, u.words) for u in corpus if u.words is not None]:
        return transcripts, corpus
    if corpus and not path.is_dir():
        raise InputError("the corpus has no transcripts", path)
    return read_label_folder(path) if path.is_dir() else read_transcript_file(path), corpus


def read_words(path: StrPath, *, subset: str | None = None) -> dict[str, tuple[str, ...]]:
    """Each utterance's words from anything that `read_transcripts` reads; of an N-best list, the first."""
    return first_words(read_transcripts(path, subset=subset))


def read_references(
    path: StrPath, *, subset: str | None = None, speakers: StrPath | None = None
) -> tuple[dict[str, tuple[str, ...]], dict[str, str]]:
    """Each utterance's words as by `read_words`, and its speaker.

    Speakers come from `speakers` (a table or an HTK mask), else from the corpus, else from a Kaldi
    `utt2spk` beside the file. Failing those, a speaker is the name up to its first `-` or `_`.
    """
    path = Path(path)
    transcripts, corpus = _read(path, subset)
    words = first_words(transcripts)
    if speakers is not None:
        audio = {utterance.name: utterance.path for utterance in corpus}
        return words, find_speakers(speakers, {name: audio.get(name, Path(name)) for name in words})
    known = {u.name: u.speaker for u in corpus if u.speaker != u.name}
    if path.name == "text" and path.with_name("utt2spk").is_file():
        known = read_speaker_table(path.with_name("utt2spk"))
    return words, {name: known.get(name) or re.split("[-_]", name)[0] for name in words}
