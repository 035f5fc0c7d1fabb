import pytest

from wfst_asr.base import files


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".XZ"])
def test_compressed_bytes_depend_on_the_content_alone(tmp_path, suffix):
    first, second = (tmp_path / f"{name}.txt{suffix}" for name in "ab")
    for path in (first, second):
        files.write_text(path, "words " * 100)
    assert files.read_text(first) == "words " * 100
    assert first.stat().st_size < 100 and first.read_bytes() == second.read_bytes()
