import gzip
import shutil
import struct
import subprocess

import numpy as np
import pytest

from wfst_asr.base.errors import InputError
from wfst_asr.features import read_matrices

MATRIX = np.array([[1, -2.5], [3, 4], [0.5, 6]], np.float32)


def entry(name, matrix=MATRIX, token=b"FM", number="<f4"):
    sizes = struct.pack("<bibi", 4, matrix.shape[0], 4, matrix.shape[1])
    return name + b" \0B" + token + b" " + sizes + matrix.astype(number).tobytes()


def test_every_form_in_one_archive(tmp_path):
    quartiles = struct.pack("<4H", 0, 13107, 26214, 65535)  # 0, 2, 4 and 10 above the least value.
    data = entry(b"float") + entry(b"double", token=b"DM", number="<f8")
    data += b"text  [\n  1 -2.5 \n  3 4\n  0.5 6 ]\nempty  [ ]\n"
    data += b"cm \0BCM " + struct.pack("<ffii", 1, 10, 4, 1) + quartiles + bytes([0, 32, 128, 255])
    data += b"cm2 \0BCM2 " + struct.pack("<ffii2H", 1, 10, 1, 2, 0, 65535)
    data += b"cm3 \0BCM3 " + struct.pack("<ffii2B", 1, 10, 1, 2, 51, 255)
    expected = dict.fromkeys(["float", "double", "text"], MATRIX) | {"empty": np.empty((0, 0))}
    expected |= {"cm": [[1], [2], [4], [11]], "cm2": [[1, 11]], "cm3": [[3, 11]]}
    for name, content in (("a.ark", data), ("a.ark.gz", gzip.compress(data))):
        (tmp_path / name).write_bytes(content)
        matrices = read_matrices(tmp_path / name)
        assert list(matrices) == list(expected)
        for key, matrix in expected.items():
            np.testing.assert_allclose(matrices[key], matrix, atol=1e-5)


def test_an_scp_with_ranges(tmp_path):
    (tmp_path / "a.ark").write_bytes(entry(b"u"))
    (tmp_path / "a.scp").write_text("all a.ark:2\nrows a.ark:2[1:2]\ncolumn\ta.ark:2[:,1:1]\n")
    found = {name: matrix.tolist() for name, matrix in read_matrices(tmp_path / "a.scp").items()}
    assert found == {"all": MATRIX.tolist(), "rows": MATRIX[1:].tolist(), "column": MATRIX[:, 1:].tolist()}


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.ark", entry(b"u")[:-1], "cut short"),
        ("a.ark", entry(b"u") + b"v", "cut short"),
        ("a.ark", entry(b"u") * 2, "two matrices"),
        ("a.ark", b"u PKL\x80\x04N.", "no Kaldi matrix"),
        ("a.ark", b"u [ 1 2\n 3 ]", "damaged"),
        ("a.scp", b"u cat a.ark |", "never run"),
        ("a.scp", b"u gone.ark:2", "gone.ark"),
    ],
    ids=range(7),
)
def test_faults_are_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        dict(read_matrices(tmp_path / name))


@pytest.mark.skipif(not shutil.which("copy-feats"), reason="Kaldi is not on the path")
@pytest.mark.parametrize("method", [2, 3, 5])
def test_compressed_matrices_are_as_kaldi_reads_them(tmp_path, method):
    (tmp_path / "a.ark").write_bytes(entry(b"u", np.random.default_rng(0).normal(0, 9, (50, 13))))
    for command in (
        f"copy-feats --compress --compression-method={method} ark:a.ark ark,scp:b.ark,b.scp",
        "copy-feats scp:b.scp ark,t:c.ark",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    ours, kaldis = (read_matrices(tmp_path / name)["u"] for name in ("b.scp", "c.ark"))
    np.testing.assert_allclose(ours, kaldis, atol=1e-4)
