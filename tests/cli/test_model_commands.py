import json
from pathlib import Path

from tests.acoustic.small_sets import random_model


def test_import_info_export(cli, shared, tmp_path):
    htk, model = shared / "htk", tmp_path / "model"
    options = ["--list", htk / "models/tiedlist.gz", "--config", htk / "config/hcopy.mfcc_0_d_a_z.cfg"]
    options += ["--dict", htk / "dict/hvite.dict", "--trees", htk / "models/trees"]
    done = cli("model", "import", htk / "models/ml/MMF.gz", *options, "-o", model)
    assert done.status == 0 and "cross-word; pause sil, short pause sp" in done.err
    figures = json.loads(cli("model", "info", model, "--json").out)
    assert [figures[key] for key in ("hmms", "states", "gaussians", "reads_audio")] == [274, 253, 2048, True]
    assert cli("model", "export", model, "-o", tmp_path / "out", "--binary").status == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "MMF",
        "config",
        "features.config",
        "tiedlist",
    ]


def test_export_marks_the_dictionary(cli, tmp_path):
    random_model(positions=4).save(tmp_path / "model")
    (tmp_path / "words").write_text("CAB c a b\n<s> [] sil\nZOO z\n")
    done = cli("model", "export", tmp_path / "model", "--dict", tmp_path / "words", "-o", tmp_path / "out")
    assert "word positions" in done.out and "lacks phones such as z" in done.out
    lines = [" ".join(line.split()) for line in (tmp_path / "out/dict").read_text().splitlines()]
    assert lines == ["</s> [] sil", "<s> [] sil", "CAB c_B a_I b_E", "CAB c_B a_I b_E sil"]
    assert (tmp_path / "out/hdecode.dict").read_text().splitlines() == lines[:3]


def test_export_keeps_the_dictionary_that_it_reads(cli, tmp_path):
    random_model(positions=4).save(tmp_path / "model")
    (tmp_path / "dict").write_text("CAB c a b\n")
    done = cli("model", "export", tmp_path / "model", "--dict", tmp_path / "dict", "-o", tmp_path)
    assert done.status == 1 and (tmp_path / "dict").read_text() == "CAB c a b\n"


def test_a_recognizer_is_exported_with_its_words(cli, tmp_path):
    assert (
        cli("model", "export", Path(__file__).parents[1] / "stored/v1/recognizer", "-o", tmp_path).status == 0
    )
    assert (tmp_path / "MMF").exists() and "<s> []" in (tmp_path / "dict").read_text()


def test_a_wrong_file_gets_a_message(cli, tmp_path):
    (tmp_path / "list").write_text("aa\nae\n")
    done = cli("model", "import", tmp_path / "list", "-o", tmp_path / "model")
    assert done.status == 1 and "list:1: expected an HTK <keyword>" in done.err
