"""LibriSpeech: `SPEAKER-CHAPTER.trans.txt` beside `SPEAKER-CHAPTER-NUMBER.flac`."""

from wfst_asr.base import files
from wfst_asr.corpus.layouts.folders import Listing, by_stem
from wfst_asr.corpus.transcripts.files import first_words
from wfst_asr.corpus.transcripts.line_formats import read_text
from wfst_asr.corpus.utterance import Utterance


def read_folder(folder: Listing) -> list[Utterance] | None:
    chapters = [path for path in folder.files if path.name.endswith(".trans.txt")]
    if not chapters:
        return None
    words = first_words(transcript for chapter in chapters for transcript in read_text(chapter))
    audio = by_stem(folder.speech)
    return [
        Utterance(
            name,
            audio.get(name) or folder.path / f"{files.file_name(name)}.flac",
            name.split("-")[0],
            words.get(name),
        )
        for name in sorted(words.keys() | audio.keys())
    ]
