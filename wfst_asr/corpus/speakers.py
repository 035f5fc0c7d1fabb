"""Who spoke each utterance, from a table or an HTK mask."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_patterns import compile_pattern
from wfst_asr.base.text.htk_strings import split_fields


def find_speakers(speakers: StrPath, paths: Mapping[str, Path]) -> dict[str, str]:
    """The speaker of each utterance in `paths`, which maps names to files.

    `speakers` is a file of `utterance speaker` lines, or a mask in which each `%` keeps a character.
    A mask's last part is matched with the utterance's name, whatever the extension, and any parts
    before a `/` with the folders that hold the file.
    """
    if "%" in str(speakers) and not os.path.exists(speakers):  # noqa: PTH110  A mask need not be a valid path.
        return _apply_mask(str(speakers), paths)
    table = read_speaker_table(speakers)
    if missing := [name for name in paths if name not in table]:
        raise InputError(f"{len(missing)} utterances have no speaker here, such as {missing[0]}", speakers)
    return {name: table[name] for name in paths}


def read_speaker_table(path: StrPath) -> dict[str, str]:
    """Lines of `utterance speaker`, parted by spaces, a tab, a comma or a semicolon."""
    table: dict[str, str] = {}
    # Outside a .csv, `a,b c` is the utterance `a,b`.
    has_separator = re.compile("[,;]" if files.plain_name(path).suffix.lower() == ".csv" else "[,;]$").search
    for number, line in files.read_lines(path):
        fields = split_fields(line, path, number)
        if len(fields) != 2 or has_separator(fields[0]):
            cells = (cell.strip().strip('"') for cell in re.split("\t" if "\t" in line else "[,;]", line))
            fields = [cell for cell in cells if cell]
        if not fields or (line[0] == "#" and len(fields) != 2):
            continue
        if len(fields) != 2:
            raise InputError("expected `utterance speaker`", path, number)
        if table.setdefault(fields[0], fields[1]) != fields[1]:
            raise InputError(f"{fields[0]} already has the speaker {table[fields[0]]}", path, number)
    return table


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
