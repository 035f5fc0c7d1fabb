"""Who spoke each utterance, from a table or an HTK mask."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.text.htk_patterns import compile_pattern
from wfst_asr.base.text.htk_strings import split_fields
from wfst_asr.corpus.names import name_of, suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.tables import find_heading, read_rows


def find_speakers(speakers: StrPath, paths: Mapping[str, Path]) -> dict[str, str]:
    """The speaker of each utterance in `paths`, which maps names to files.

    `speakers` is a file of `utterance speaker` lines, or a mask in which each `%` keeps a character.
    A mask's last part is matched with the utterance's name, whatever the extension, and any parts
    before a `/` with the folders that hold the file.
    """
    if "%" in str(speakers) and not Path(speakers).exists():
        return _apply_mask(str(speakers), paths)
    check_kind(speakers, "a table of speakers", "table", "named", "files")
    table = read_speaker_table(speakers)
    found = {name: next(filter(None, map(table.get, _keys(name, path))), "") for name, path in paths.items()}
    if missing := [name for name, speaker in found.items() if not speaker]:
        raise InputError(f"{len(missing)} utterances have no speaker here, such as {missing[0]}", speakers)
    return found


def _keys(name: str, path: Path) -> Iterator[str]:
    """What a table may call an utterance: its name, or the end of its path with or without the extension."""
    yield name
    for depth in range(len(path.parts), 0, -1):
        ending = Path(*path.parts[-depth:])
        yield from (nfc(ending.as_posix()), nfc((ending.parent / name_of(ending)).as_posix()))


def read_speaker_table(path: StrPath) -> dict[str, str]:
    """The columns of a table that a header row names, or else the first two.

    Columns are parted by spaces, tabs, commas or semicolons.
    """
    heading = find_heading(path, spaces=True)
    columns = heading.columns if heading else {}
    if heading and "speaker" in columns and (heading.width > 2 or columns["speaker"] == 0):
        rows = [(number, row["name"], row.get("speaker", "")) for number, row in read_rows(path, heading)]
    else:
        rows = list(_first_columns(path, heading.line if heading else 0))
    table: dict[str, str] = {}
    for number, name, speaker in rows:
        if table.setdefault(nfc(name), nfc(speaker)) != nfc(speaker):
            raise InputError(f"{name} already has the speaker {table[nfc(name)]}", path, number)
    return table


def _first_columns(path: StrPath, heading_line: int) -> Iterator[tuple[int, str, str]]:
    # Outside a .csv, `a,b c` is the utterance `a,b`.
    has_separator = re.compile("[,;]" if suffix_of(path) == ".csv" else "[,;]$").search
    for number, line in files.read_lines(path):
        fields = split_fields(line, path, number)
        if len(fields) != 2 or has_separator(fields[0]):
            cells = (cell.strip().strip('"') for cell in re.split("\t" if "\t" in line else "[,;]", line))
            fields = own if len(own := [cell for cell in cells if cell]) != 1 else fields
        if not fields or number <= heading_line or (line[0] == "#" and len(fields) != 2):
            continue
        if len(fields) < 2:
            raise InputError("expected `utterance speaker`", path, number)
        yield number, fields[0], fields[1]


def _apply_mask(mask: str, paths: Mapping[str, Path]) -> dict[str, str]:
    parts = [part for part in mask.split("/") if part not in ("", ".")]
    patterns = [compile_pattern(part, mask=True) for part in parts]
    extension = "".join(re.findall(r"\.[^.%]*$", parts[-1]))
    speakers = {}
    for name, path in paths.items():
        texts = [*[""] * len(parts), *path.absolute().parent.parts, name + extension][-len(parts) :]
        matches = [match for p, text in zip(patterns, texts, strict=True) if (match := p.fullmatch(text))]
        if len(matches) < len(parts):
            raise WfstAsrError(f"the speaker mask {mask} does not match {name}")
        speakers[name] = "".join(character for match in matches for character in match.groups())
    return speakers
