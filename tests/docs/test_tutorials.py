"""The tutorials and the API's examples, followed in order as a reader would."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from wfst_asr.corpus import read_transcripts, read_words, score
from wfst_asr.experiment import read_results

ROOT = Path(__file__).parents[2]
TUTORIALS = [
    "experiments",
    "grammars",
    "lattices",
    "own-recordings",
    "aligning",
    "subtitles",
    "voice-commands",
]


def follow(page, cli):
    names = {}
    for language, code in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif code.startswith("wfst-asr"):  # In this process, which saves each command's start-up.
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                outcome = cli(*arguments)
                assert (program, outcome.status) == ("wfst-asr", 0), f"{page.name}: {line}\n{outcome.err}"
        else:
            os.chdir(subprocess.check_output(["bash", "-ec", code + "pwd"], text=True).splitlines()[-1])


def errors(part, results):
    return score(read_words(f"demo/{part}"), read_words(results))


def test_every_tutorial_is_followed():
    assert sorted(page.stem for page in ROOT.glob("docs/tutorials/*.md")) == sorted([*TUTORIALS, "networks"])


def test_the_tutorials_do_what_they_say(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data" / "demo", tmp_path / "data" / "demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in TUTORIALS:
        follow(ROOT / "docs" / "tutorials" / f"{name}.md", cli)
    follow(ROOT / "docs" / "api.md", cli)
    if "WFST_ASR_TEST_NETWORK" in os.environ:  # This one downloads its network.
        follow(ROOT / "docs" / "tutorials" / "networks.md", cli)
        assert " ".join(read_words("with-grammar.json")["request"]) == "can you take the book for joe"

    assert errors("test", "adapted.ctm").wer < errors("test", "test.ctm").wer < 40
    assert errors("dev", "final.ctm").errors < errors("dev", "first.trn").errors
    assert read_results("mine")["systems"][-1]["wer"] < 30
    assert len(list(Path("times").glob("*.TextGrid"))) == 12
    assert len(list(Path("aligned").glob("*.TextGrid"))) == 12
    late, retimed = (read_transcripts(name)[0] for name in ("late.srt", "retimed.srt"))
    assert retimed.words == late.words and retimed.segments[0].start < 1e7 < late.segments[0].start
    assert len(read_words("heard.srt")["heard"]) > 50
