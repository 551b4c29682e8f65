"""`ease eval --report`, read back in a real browser."""

import json
from pathlib import Path

import numpy as np
import pytest

from ease.metrics.scoring import Scoring
from tests.evaluation.report.puppets import MISSED, Thing, write_dataset, write_model
from tests.training.test_ranks import torchrun

CLASSES = ("<b>\"café\" & 'x'</b>", r"$\frac{$ 椅子", "{{ 7 * 7 }}")
ONE, TWO, THREE = CLASSES
BEST = "<i>é $x$ &amp;"
SCENES = {
    "bad": [Thing(0, 1), Thing(0, 1), Thing(1, MISSED)],
    BEST: [Thing(0, 0), Thing(1, 1)],
    "bare": [],
}
KEYS = "network.decoder.training_keys=[50,50]"
MODEL = ("--model", "a.safetensors")


def texts(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def rows(page, selector):
    return page.locator(selector).evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def confusions(page):
    return page.locator(".cells span").evaluate_all("cells => cells.map(cell => cell.title)")


def test_every_figure_says_what_the_model_did(ease, report, puppet):
    dataset = write_dataset(CLASSES, SCENES)
    write_model("a.safetensors", CLASSES)
    page = report(*MODEL, "--json", "with.json")
    ease("eval", "--dataset", "slabs", *MODEL, "--json", "without.json")
    assert Path("with.json").read_text() == Path("without.json").read_text()

    scores = json.loads(Path("with.json").read_text())
    assert scores["version"] == 2
    table = rows(page, "#classes tr")
    assert table[0] == [ONE, "3", "33.3", "33.3", "33.3"]
    assert table[1] == [TWO, "2", *(f"{v:.1f}" for v in scores["classes"][TWO].values())]
    assert table[2] == [THREE, "0", *["\N{EN DASH}"] * 3]
    assert texts(page, "#curves figcaption b")[:4] == ["80.0", "80.0", "80.0", "33.3"]
    assert confusions(page) == [
        f"{ONE} → {ONE}: 1",
        f"{ONE} → {TWO}: 2",
        f"{TWO} → {TWO}: 1",
        f"{TWO} → missed: 1",
    ]
    assert rows(page, ".mistakes tbody tr") == [[f"{ONE} → {TWO}", "2"]]
    dots = texts(page, "circle")
    assert [dots.count(name) for name in (ONE, TWO, "no object found")] == [6, 2, 3]
    assert texts(page, ".strip span") == [ONE, "no object found"]
    assert (texts(page, "#best h3"), texts(page, "#worst h3")) == ([BEST], ["bad"])
    assert page.locator("#best img").count() == 5
    assert texts(page, "#worst h4") == ["By class", "By instance"]
    assert texts(page, "#worst h4:has(+ .legend)") == ["By class"]
    assert texts(page, ".shares span") == ["33%", "50%"]
    assert not page.locator("script, h3 i, th b").count()

    scenes = [dataset.load(entry) for entry in dataset.scenes("val")]
    edge = np.concatenate([scene.edge for scene in scenes])
    said = np.concatenate([scene.instance <= 0 for scene in scenes])
    shares = edge[said].mean(), said[edge].mean(), edge.mean()
    assert len(set(shares)) == 3
    assert texts(page, "#edges td") == [f"{share:.1%}" for share in shares]


def test_a_second_model_with_other_classes_and_no_edge_head(report, puppet):
    write_dataset(CLASSES, {BEST: SCENES[BEST]}, upright=False)
    write_model("a.safetensors", CLASSES)
    write_model("<b>.safetensors", (ONE, "other"), "network.edge_head=false")
    page = report(*MODEL, "--compare", "<b>.safetensors")
    assert texts(page, ".headline h3") == ["Aa.safetensors", "B<b>.safetensors"]
    first, second, _ = rows(page, "#classes tr")
    assert (first[2:5], second[2:5]) == (["100.0", "100.0", ""], ["100.0", "0.0", "-100.0"])
    assert confusions(page)[-1] == f"{TWO} → (another class): 1"
    assert texts(page, "#edges .nothing") == ["This model has no edge head."]
    assert "another class" in texts(page, "#best .key")
    assert page.locator("#best img").count() == 7


def test_each_fold_is_scored_and_drawn_by_its_own_model(report, puppet):
    scenes = {"one": [Thing(0, 0)] * 3, "two": [Thing(0, 0)]}
    write_dataset(("a", "b"), scenes, folds=[1, 2], scoring=Scoring(coverage=True))
    for fold, classes in ((1, ("a", "b")), (2, ("b", "a"))):
        write_model(f"runs/slabs-fold{fold}/model.safetensors", classes)
        write_model(f"other{fold}.safetensors", ("a", "b"))
    page = report("--fold", "all", "--compare", "other{fold}.safetensors")
    assert rows(page, "#classes tr")[0][:5] == ["a", "4", "50.0", "100.0", "+50.0"]
    assert confusions(page) == ["a → a: 3", "a → b: 1", "a → a: 4"]
    assert texts(page, "#features small") == ["7 queries"] * 2
    assert texts(page, "#worst .key") == ["a", "b", "background"]
    assert "mWCov" in texts(page, "dt")


def test_a_narrow_window_shows_the_whole_confusion_matrix(report, puppet):
    classes = tuple(f"a long name {index}" for index in range(33))
    things = [Thing(index, MISSED if index % 5 else 32 - index) for index in range(33)]
    write_dataset(classes, {"all": things})
    write_model("a.safetensors", classes)
    page = report(*MODEL)
    page.set_viewport_size({"width": 390, "height": 700})
    matrix = page.locator(".confusion .scroll")
    assert matrix.evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_198_classes(report, puppet):
    classes = tuple(f"class {index}" for index in range(198))
    things = [Thing(index, index + (index % 3 == 0)) for index in range(0, 198, 4)]
    write_dataset(classes, {"all": things}, scoring=Scoring(groups={"head": (0, 4)}))
    write_model("a.safetensors", classes)
    page = report(*MODEL)
    assert page.locator("#classes tr").count() == 198
    assert rows(page, ".total")[2][:3] == ["head", "", "50.0"]
    assert len(set(texts(page, "circle"))) == 20 + 1
    page.set_viewport_size({"width": 500, "height": 500})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("fast", ["inference.tile_voxels=1000"]),
        ("scannet", ["network.backbone.widths=[16,16,16]"]),
        ("s3dis", ["network.edge_head=false", "network.prior=off", KEYS]),
    ],
)
def test_real_networks_on_one_class(report, recipe, changes):
    write_dataset(("object",), {"row": [Thing(0, 0)] * 9}, colour=recipe == "s3dis")
    small = ["network.decoder.width=32", "network.decoder.layers=1", "input.voxel_size=0.04"]
    small += [] if recipe == "fast" else ["network.decoder.queries=12"]
    write_model("a.safetensors", ("object",), *small, *changes, recipe=recipe)
    page = report(*MODEL)
    queries = page.locator("circle").count()
    assert queries >= 12 and texts(page, "#probabilities small") == [f"{queries} queries"]
    assert page.locator("#edges polyline").count() == (recipe != "s3dis")
    assert ("in tiles" in page.inner_text("header")) == (recipe == "fast")


def test_a_split_with_nothing_to_find(report, puppet):
    write_dataset(CLASSES, {"bare": []})
    write_model("a.safetensors", CLASSES)
    page = report(*MODEL)
    assert texts(page, ".headline dd") == ["\N{EN DASH}"] * 3
    assert texts(page, "#best .nothing") == ["No scene has an object to find."]


def test_two_processes_count_the_same_as_one(ease):
    write_dataset(CLASSES, {"bad": SCENES["bad"], "bare": []})
    write_model("a.safetensors", CLASSES)
    words = ["eval", "--dataset", "slabs", *MODEL, "--device", "cpu", "--report"]
    torchrun("-m", "ease_cli", *words, "two.html")
    ease(*words, "one.html")
    one, two = (Path(name).read_text("utf-8") for name in ("one.html", "two.html"))
    assert one.count("<circle") == two.count("<circle") > 0
    assert one.split('id="features"')[0] == two.split('id="features"')[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--compare", "typo"], "No model file at typo"),
        (["--report", "a.safetensors"], "ends in .html"),
        (["--report", "out.html", "--json", "./out.html"], "same file"),
        (["--report", "out.html", "--compare", "typo"], "No model file at typo"),
        (["--report", "out.html", "--fold", "all"], "a model for each fold"),
        (["--report", "a.safetensors/out.html"], "a.safetensors"),
    ],
)
def test_mistakes_are_refused_before_any_scene_is_scored(ease, monkeypatch, options, cause):
    monkeypatch.delattr("ease.evaluation.scoring.score_scenes")
    write_dataset(CLASSES, {"bare": []}, folds=[1])
    write_model("a.safetensors", CLASSES)
    model = Path("a.safetensors").read_bytes()
    outcome = ease("eval", "--dataset", "slabs", "--fold", 1, *MODEL, *options, ok=False)
    assert cause in outcome.stderr and outcome.stderr.count("\n") == 1
    assert not Path("out.html").exists() and Path("a.safetensors").read_bytes() == model
