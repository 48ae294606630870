"""The commands with manifests, groups and duplicates."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn.metrics import average_precision_score

import skcolor as sc
from skcolor import io, presets
from skcolor.cli._choices import PRESETS
from tests.cli.test_cli import make_fast_classifier, read_rows, run_command


@pytest.fixture
def paths(image_directory, monkeypatch):
    """Run beside "photos", with a fast stand-in for each preset, and return the relative paths."""
    monkeypatch.chdir(image_directory.parent)
    for function_name in PRESETS.values():
        monkeypatch.setattr(presets, function_name, make_fast_classifier)
    return sorted(Path("photos").glob("*/*.png"))


def write_manifest(header, rows):
    Path("labels.csv").write_text("\n".join([header, *rows]), "utf-8")


def test_evaluate_groups_and_reports_duplicate_images(tmp_path, capsys):
    noise = np.random.default_rng(0).integers(0, 256, (16, 12, 12, 3), dtype=np.uint8)
    for index, pixels in enumerate(noise):  # The labels are independent of the pixels.
        (class_directory := tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        image = Image.fromarray(pixels).resize((48, 48))
        for copy_index, copy in enumerate([image, image, image.crop((2, 1, 47, 46))]):
            copy.save(class_directory / f"{index}_{copy_index}.png")
    assert run_command("evaluate", tmp_path, "--preset", "color-emd", "--jobs", 1) == 0
    output = capsys.readouterr().out
    assert "16 groups" in output and "duplicates of another image: 32" in output
    low, high = re.search(r"([\d.]+)% to ([\d.]+)% +50.0%  balanced accuracy", output).groups()
    assert float(low) < 50 < float(high)


def test_train_and_predict_accept_csv_manifest(paths):
    write_manifest("path,label", [f"{path},{path.parent.name}" for path in paths])
    assert run_command("train", "labels.csv", "model") == 0
    assert run_command("predict", "model", "labels.csv", "-o", "out.csv") == 0
    assert [row["label"] for row in read_rows("out.csv")] == [path.parent.name for path in paths]
    for arguments in ["train", "labels.csv"], ["predict", "model", "labels.csv", "-o"]:
        assert run_command(*arguments, "labels.csv", "--force") == 1


def test_commands_pass_groups_to_inner_folds(paths, monkeypatch):
    rows = [f"{path},{path.parent.name},p{index // 2}" for index, path in enumerate(paths)]
    write_manifest("path,label,group", rows)
    group_sizes, make_targets = [], sc.OneVsRestSVC._make_targets

    def record_groups(self, X, y, sample_weight, groups):
        group_sizes.append(set(np.unique(groups, return_counts=True)[1]))
        return make_targets(self, X, y, sample_weight, groups)

    monkeypatch.setattr(sc.OneVsRestSVC, "_make_targets", record_groups)
    assert run_command("train", "labels.csv", "model") == 0
    assert run_command("evaluate", "labels.csv", "--preset", "fisher") == 0
    assert group_sizes == [{2}] * 4


def test_evaluate_outputs_agree_and_keep_text_literal(paths, capsys):
    shutil.copy(paths[0], "<b>.png")
    rows = [f"{path},={path.parent.name}<i>" for path in paths]
    write_manifest("path,label", [*rows, "<b>.png,=flower<i>"])
    arguments = "evaluate", "labels.csv", "--report", "a.html", "--predictions", "out.csv"
    for _ in range(2):  # The second run replaces both files.
        assert run_command(*arguments, "--preset", "fisher", "--preset", "color-emd") == 0
    output, page = capsys.readouterr(), Path("a.html").read_text("utf-8")
    assert "conflicting labels: photos/cat/00.png (=cat<i>), <b>.png (=flower<i>)" in output.err
    assert "&lt;b&gt;.png (=flower&lt;i&gt;)" in page and "<i>" not in page
    rows = [row for row in read_rows("out.csv") if row["classifier"] == "fisher"]
    assert [int(row["index"]) for row in rows] == list(range(31))
    assert (rows[0]["group"], rows[0]["fold"]) == (rows[30]["group"], rows[30]["fold"])
    names = ["=cat<i>", "=flower<i>", "=galaxies<i>"]
    expected = average_precision_score(
        [[row["true"] == f"'{name}" for name in names] for row in rows],
        [[float(row[f"score {name}"]) for name in names] for row in rows],
    )
    for text in output.out, page:
        assert f"{expected:.3f}" in text and "fisher is not distinguishable from color-emd" in text
    assert run_command(*arguments[:-1], "./a.html") == 1


def test_evaluate_excludes_copies_of_test_images(paths, capsys):
    rows = [f"{p},{p.parent.name},{'train' if i % 5 else 'test'}" for i, p in enumerate(paths)]
    write_manifest("path,label,split", [*rows, f"{paths[0]},cat,train"])
    assert run_command("evaluate", "labels.csv", "--preset", "fisher", "--report", "a.html") == 0
    output = capsys.readouterr()
    assert "24 for training and 6 in the test split" in output.out
    for text in output.err, Path("a.html").read_text("utf-8"):
        assert "1 training images are excluded" in text


def test_multilabel_manifest_keeps_class_names(paths, capsys):
    labels = [{"cat": "cat;furry", "flower": "flower"}.get(path.parent.name, "") for path in paths]
    write_manifest("path,labels", [f"{path},{label}" for path, label in zip(paths, labels)])
    assert run_command("evaluate", "labels.csv", "--preset", "fisher", "--report", "a.html") == 0
    assert "recall of furry" in capsys.readouterr().out
    assert run_command("train", "labels.csv", "model") == 0
    assert run_command("predict", "model", "labels.csv", "-o", "out.csv") == 0
    indicators = io.load_model("model").predict(paths) == 1
    expected = [";".join(np.array(["cat", "flower", "furry"])[row]) for row in indicators]
    assert [row["label"] for row in read_rows("out.csv")] == expected
    assert set(expected) == set(labels)


def test_commands_accept_boxes_and_masks(paths, capsys):
    Image.fromarray(np.tri(64, dtype=bool)).save("mask.png")
    regions = ["8 8 60 56,", ",mask.png", ","] * 10
    labels = ["flower", *(path.parent.name for path in paths[1:])]  # One is a certain mistake.
    rows = [",".join(map(str, cells)) for cells in zip(paths, labels, regions)]
    write_manifest("path,label,box,mask", [*rows, f"{paths[1]},cat,,missing.png"])
    options = "--preset", "fisher", "--report", "a.html", "--predictions", "out.csv"
    assert run_command("evaluate", "labels.csv", *options) == 1
    assert "missing.png" in capsys.readouterr().err
    assert run_command("evaluate", "labels.csv", *options, "--skip-unreadable") == 0
    assert read_rows("out.csv")[0]["region"] == "box 8 8 60 56"
    assert run_command("train", "labels.csv", "mask.png", "--force") == 1
    assert run_command("train", "labels.csv", "model", "--skip-unreadable") == 0
    assert run_command("predict", "model", "labels.csv", "-o", "out.csv") == 1
    assert [bool(row["error"]) for row in read_rows("out.csv")] == [False] * 30 + [True]


def test_describe_accepts_csv_manifest(paths):
    write_manifest("path", map(str, paths[-2:]))
    assert run_command("describe", "labels.csv", "output") == 0
    assert run_command("describe", paths[-1], "single") == 0
    assert Path(f"output/1-{paths[-1].stem}.koen1").read_text() == Path("single").read_text()


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("uint16", 16, 0), ("int16", 8, -1000), ("float32", 0.2, 270)]
)
def test_commands_accept_deep_images(paths, photo, dtype, gain, offset):
    def write_image(path, pixels):
        tifffile.imwrite(path, (pixels[..., 0].astype(float) * gain + offset).astype(dtype))

    write_image("deep.tif", photo)
    Image.fromarray(photo[..., 0]).save("plain.png")
    for name in "deep.tif", "plain.png":
        assert run_command("describe", name, f"{name}.txt", "--descriptor", "SIFT") == 0
    expected_count = len(io.read_descriptors("plain.png.txt"))
    assert len(io.read_descriptors("deep.tif.txt")) == pytest.approx(expected_count, rel=0.2)
