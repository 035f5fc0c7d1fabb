"""What a user's type checker sees of the public packages."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

pytest.importorskip("mypy")

ROOT = Path(__file__).parents[2]
PACKAGES = sorted(f"wfst_asr.{stub.parent.name}" for stub in ROOT.glob("wfst_asr/*/__init__.pyi"))

SCRIPT = """
from typing import assert_type

from wfst_asr.corpus import Transcript, Utterance, read_corpus, score
from wfst_asr.experiment import Recipe, read_recipe
from wfst_asr.language import NgramModel, train_lm
from wfst_asr.lattice import Lattice, read
from wfst_asr.recognizer import Transcriber

utterances = assert_type(read_corpus("corpus"), list[Utterance])
for result in Transcriber().transcribe(utterances):
    assert_type(result.transcript.words, tuple[str, ...])
lm = assert_type(train_lm("text.txt", order=3), NgramModel)
lattice = assert_type(read("a.lat").prune(80).rescore(lm), Lattice)
best = assert_type(lattice.consensus().best(), Transcript)
assert_type(score({"a": ("word",)}, {"a": best.words}).wer, float)
assert_type(read_recipe("demo").with_settings({"si.beam": 200}), Recipe)
train_lm("text.txt", order="three")  # type: ignore[arg-type]
"""


def test_a_users_script_passes_strict_mypy_and_sees_a_type_for_every_public_name(tmp_path, request):
    names = [(package, name) for package in PACKAGES for name in import_module(package).__all__]
    lines = [
        f"from {package} import {name} as _{n}; reveal_type(_{n})" for n, (package, name) in enumerate(names)
    ]
    (tmp_path / "script.py").write_text("\n".join(lines) + SCRIPT)
    (tmp_path / "site").mkdir()  # On the import path, mypy treats the package as an installed one.
    (tmp_path / "site/wfst_asr").symlink_to(ROOT / "wfst_asr")
    cache = request.config.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "--cache-dir", cache, "script.py"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, [line for line in done.stdout.splitlines() if "Revealed" not in line]
    revealed = re.findall(r'Revealed type is "(.*)"', done.stdout)
    assert len(PACKAGES) >= 13
    assert [name for name, kind in zip(names, revealed, strict=True) if kind == "Any"] == []
