"""Reading files that may be compressed, and writing files whole or not at all."""

import bz2
import codecs
import errno
import gzip
import lzma
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any
from unicodedata import normalize

from wfst_asr.base.errors import InputError, StrPath as StrPath
from wfst_asr.base.guard import check_replacement, will_read
from wfst_asr.base.scratch import partial_path, scratch_path

MAX_FILE_BYTES = 8 << 30
"""The most that one input file may hold, after decompression."""

_CODECS: dict[str, Callable[..., Any]] = {
    # Otherwise the header would hold the time and the scratch file's name, which some tools unpack to.
    ".gz": lambda file, mode: gzip.GzipFile("", mode, compresslevel=4, fileobj=file, mtime=0),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def plain_name(path: StrPath) -> Path:
    """The path without a compression suffix: `a.lat.gz` gives `a.lat`."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in _CODECS else path


def _through_codec(file: IO[bytes], name: StrPath) -> Any:
    """A context manager that gives the open file, compressed or decompressed as its name says."""
    codec = _CODECS.get(Path(name).suffix.lower())
    return codec(file, file.mode) if codec else nullcontext(file)


def read_chunks(path: StrPath, size: int = 1 << 24) -> Iterator[bytes]:
    """A file's content in pieces, decompressed if its name ends in .gz, .bz2 or .xz.

    Text that starts with UTF-16's byte order mark, as Notepad and PowerShell write it, comes as UTF-8.
    """
    will_read(path)
    total = 0
    try:
        with Path(path).open("rb") as file, _through_codec(file, path) as stream:
            for chunk in _without_utf16(iter(lambda: stream.read(size), b"")):
                total += len(chunk)
                if total > MAX_FILE_BYTES:
                    raise InputError(f"the file holds more than {MAX_FILE_BYTES >> 30} GB", path)
                yield chunk
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error), path) from None
    except UnicodeDecodeError:
        raise InputError("this starts as UTF-16 text, but is damaged or cut short", path) from None


def _without_utf16(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    chunks = chain([first], chunks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not first.startswith(
        codecs.BOM_UTF32_LE
    ):
        chunks = map(str.encode, codecs.iterdecode(chunks, "utf-16"))
    return filter(None, chunks)


def read_bytes(path: StrPath) -> bytes:
    """A file's whole content, as `read_chunks` gives it."""
    return b"".join(read_chunks(path))


def decode(data: bytes, path: StrPath | None = None) -> str:
    """UTF-8 bytes as text, without a byte order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text; save the file as UTF-8", path, line) from None


def read_text(path: StrPath) -> str:
    """A UTF-8 or UTF-16 file's text, with every line ending turned into a line feed."""
    return decode(read_bytes(path), path).replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Each line that isn't empty, stripped, after its number."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if stripped := line.strip():
            yield number, stripped


def locate(written: str, listing: Path) -> Path:
    """The file that a list names. If it is found nowhere, its place beside the list.

    A relative path is tried from the working folder, as in HTK and Kaldi, and then from the list's folder and
    the two above it. It is also tried with Windows' backslashes as slashes, and in either Unicode form.
    """
    folder, slashed = listing.absolute().parent, written.replace("\\", "/")
    for text in dict.fromkeys([written, slashed, *(normalize(form, slashed) for form in ("NFC", "NFD"))]):
        for base in (Path(), folder, *folder.parents[:2]):
            if (base / text).exists():
                return (base / text).absolute()
    return folder / slashed


def make_folder(path: Path) -> None:
    """Make a folder and its parents, unless they are there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise OSError(error.errno, "this is a file, where a folder is needed", error.filename) from None


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block succeeds.

    Missing folders are made, a symbolic link is written through, and a replaced file keeps its mode.
    """
    path = Path(path)
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path  # A device or pipe, such as /dev/stdout, must not be replaced.
        return
    check_replacement(path)
    if path.is_dir():
        raise InputError("this is a folder; give a file's name", path)
    target = Path(os.path.realpath(path))
    with scratch_path(partial_path(target.parent, target.suffix)) as scratch:
        make_folder(target.parent)
        try:
            yield scratch
            check_replacement(path)  # The block may have read it since.
            with suppress(OSError):  # The file is new, or its file system has no modes.
                shutil.copymode(target, scratch)
            scratch.replace(target)
        except OSError as error:
            if error.filename in (None, str(scratch)):
                raise OSError(error.errno, error.strerror or str(error), str(target)) from None
            raise


@contextmanager
def atomic_write(path: StrPath) -> Iterator[IO[bytes]]:
    """A binary stream to `path`, compressed if its name says so, that appears whole or not at all."""
    with atomic_path(path) as scratch, scratch.open("wb") as file, _through_codec(file, path) as stream:
        yield stream


def write_bytes(path: StrPath, data: bytes) -> None:
    """Write a file atomically."""
    with atomic_write(path) as stream:
        stream.write(data)


def write_text(path: StrPath, text: str) -> None:
    """Write a UTF-8 file atomically."""
    write_bytes(path, text.encode())


def flush_to_disk(*paths: Path) -> None:
    """Wait until these files, or these folders' lists of files, would survive a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems can't flush a folder.
                raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            os.close(descriptor)


def file_name(name: str) -> str:
    """An utterance's or speaker's name as a file name that stays in its folder.

    Separators, control characters, `%` and a leading dot are percent-encoded, so different names
    stay different and `urllib.parse.unquote` gives the name back.
    """
    return re.sub(r"^\.|[%/\\\x00-\x1f]", lambda match: f"%{ord(match[0]):02X}", name)
