import gzip

import pytest

from wfst_asr.base import files
from wfst_asr.base.errors import InputError


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".XZ"])
def test_compressed_bytes_depend_on_the_content_alone(tmp_path, suffix):
    first, second = (tmp_path / f"{name}.txt{suffix}" for name in "ab")
    for path in (first, second):
        files.write_text(path, "words " * 100)
    assert files.read_text(first) == "words " * 100
    assert first.stat().st_size < 100 and first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("name", ["text", "text.gz"])
def test_text_with_a_byte_order_mark_is_read_in_pieces_of_any_size(tmp_path, encoding, name):
    data = "\ufeffcafé 𠮷\r\n\r\nçay\r\n".encode(encoding)
    (path := tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert list(files.read_lines(path)) == [(1, "café 𠮷"), (3, "çay")]
    for size in (4, 5, 7):  # Some end within a character, or between the halves of a surrogate pair.
        assert b"".join(files.read_chunks(path, size)) == files.read_bytes(path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("one\ncafé".encode("latin-1"), "text:2: this is not UTF-8"),
        ("café".encode("utf-32"), "text:1: this is not UTF-8"),
        ("café".encode("utf-16")[:-1], "UTF-16 text, but is damaged"),
    ],
)
def test_other_encodings_are_named(tmp_path, data, cause):
    (tmp_path / "text").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        files.read_text(tmp_path / "text")


def test_commands_give_the_same_for_utf16(cli, tmp_path):
    def results(encoding):
        (folder := tmp_path / encoding).mkdir()
        texts = {
            "text": "u café au lait",
            "dict": "café k a f e",
            "g.jsgf": "#JSGF V1.0;\ngrammar g; public <a> = café;",
        }
        for name, text in texts.items():
            (folder / name).write_text(text + "\n", encoding=encoding, newline="\r\n")
        cli("lm", "train", folder / "text", "--smoothing", "witten-bell", "-o", folder / "lm.arpa")
        (folder / "lm.arpa").write_text((folder / "lm.arpa").read_text("utf-8"), encoding=encoding)
        return [
            cli("score", folder / "text", folder / "text"),
            cli("lm", "perplexity", folder / "lm.arpa", folder / "text"),
            cli("g2p", "apply", folder / "dict", "--letters", "--dict", folder / "dict"),
            cli("grammar", "sample", folder / "g.jsgf"),
        ]

    plain = results("utf-8")
    assert [each[:2] for each in results("utf-16")] == [(0, each.out) for each in plain]
