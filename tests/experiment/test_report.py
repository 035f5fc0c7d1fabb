import shutil
from html.parser import HTMLParser

import pytest

from wfst_asr.experiment.folder import read_results
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.report import charts, page as report
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.lattice.lattice import Lattice


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_report_has_every_section_and_needs_no_other_file(clean_run):
    page = Page(clean_run / "report.html")
    sections = [value for name, value in page.attributes if name == "id"]
    assert sections[:7] == ["systems", "speed", "speakers", "confusions", "curves", "stages", "worst"]
    assert all(value[0] == "#" for name, value in page.attributes if name in ("href", "src"))
    assert "script" not in page.tags and "posterior" in page.text and "MMI criterion" in page.text
    assert all(f"{system['wer']:.2f}" in page.text for system in read_results(clean_run)["systems"])


def test_names_and_words_stay_text(small_corpus, tmp_path):
    corpus = shutil.copytree(small_corpus, tmp_path / "corpus")
    for path in [*corpus.rglob("*.txt")]:
        path.write_text(path.read_text().replace("the ", "a<u>é&b "))
    for path in [*corpus.glob("dev/*/*")]:
        path.rename(path.with_name(f'<u x="1">..{path.name}'))
    (corpus / "dev/dev01").rename(corpus / "dev/<u>'語")
    recipe = (corpus / "recipe.toml").rename(corpus / "<u>.toml")
    run_recipe(read_recipe(recipe), corpus=corpus, out=tmp_path / "exp", until="si")
    page = Page(tmp_path / "exp" / "report.html")
    assert "u" not in page.tags
    assert all(text in page.text for text in ("a<u>é&b", '<u x="1">..dev0', "<u>'語", "posterior"))


@pytest.mark.parametrize(("owner", "name", "has_page"), [(Lattice, "draw", True), (report, "_curves", False)])
def test_a_failure_in_drawing_loses_no_results(
    clean_run, small_corpus, tmp_path, monkeypatch, owner, name, has_page
):
    shutil.copytree(clean_run / "stages", tmp_path / "stages")
    monkeypatch.setattr(owner, name, lambda *_, **__: 1 / 0)
    results = run_recipe(read_recipe(small_corpus / "recipe.toml"), corpus=small_corpus, out=tmp_path)
    assert read_results(tmp_path)["systems"] == results["systems"] and (tmp_path / "recognizer").exists()
    assert (tmp_path / "report.html").exists() == has_page


def test_the_report_can_be_written_again_from_the_folder_alone(clean_run, cli, tmp_path):
    assert cli("report", clean_run, "-o", tmp_path / "again.html").status == 0
    assert (tmp_path / "again.html").read_bytes() == (clean_run / "report.html").read_bytes()


@pytest.mark.parametrize("values", [[0, 0], [3.5], [-70.01, -70.0100001], [1e-4, 0.3], [0, 250], [-5, 5]])
def test_axes_span_their_values_with_few_ticks(values):
    for axis in [charts.Axis.linear(values, 0, 100)] + (
        [charts.Axis.log(values, 0, 100)] if min(values) > 0 else []
    ):
        assert 2 <= len(axis.ticks) <= 16 and all(0 <= axis(value) <= 100 for value in values)


def test_curves_skip_what_is_no_number_and_labels_keep_apart():
    assert len(charts.curve([1.0, float("nan"), None, 2.0]).points) == 2 and charts.curve([]) is None
    heights = [point.label_y for point in charts.scatter([(name, 0.01, 9.0) for name in "abc"]).points]
    assert heights[1] - heights[0] == heights[2] - heights[1] >= 12
