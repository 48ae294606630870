import csv
import os
import re
import shutil
import subprocess
import sys
from io import BytesIO, TextIOWrapper
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skcolor as sc
from skcolor import io, presets
from skcolor.cli import main
from skcolor.cli._choices import PRESETS
from tests.helpers import transform_sample


def run_command(*arguments):
    return main([str(argument) for argument in arguments])


def test_demo_color_is_more_accurate_than_gray(capsys):
    assert run_command("demo") == 0
    gray, color, regions = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert color > gray > 30
    assert regions > 30


def test_report_escapes_names(image_directory, tmp_path, capsys):
    (image_directory / "flower" / "05.png").rename(image_directory / "cat" / '"><script>&.png')
    (image_directory / "cat").rename(image_directory / "<i>é")
    assert (
        run_command(
            "evaluate", image_directory, "--preset", "color-emd", "--report", tmp_path / "a.html"
        )
        == 0
    )
    assert re.search(r"color-emd +[\d.]+%", capsys.readouterr().out)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<script" not in page and "<i>" not in page
    assert "&lt;i&gt;é/&quot;&gt;&lt;script&gt;&amp;.png" in page
    assert set(re.findall(r'src="(\w+):', page)) == {"data"}


@pytest.mark.parametrize("preset", PRESETS)
def test_train_then_predict(image_directory, tmp_path, preset):
    (image_directory / "cat").rename(image_directory / "=1+1")
    model, table, cache = tmp_path / "model", tmp_path / "out.csv", tmp_path / "cache"
    assert run_command("train", image_directory, model, "--preset", preset, "--cache", cache) == 0
    cache.rename(tmp_path / "moved")
    assert run_command("predict", model, image_directory, "-o", table) == 0
    assert not cache.exists()
    with open(table, encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["image", "label", "score =1+1", "score flower", "score galaxies"]
    assert np.mean([row[1] for row in rows] == np.repeat(["'=1+1", "flower", "galaxies"], 10)) > 0.9


@pytest.mark.parametrize("format", io.FORMATS)
def test_describe_output_formats(image_directory, tmp_path, format):
    assert (
        run_command(
            "describe",
            image_directory / "cat/00.png",
            tmp_path / "a",
            "--descriptor",
            "HueSIFT",
            "--format",
            format,
        )
        == 0
    )
    assert io.read_descriptors(tmp_path / "a").values.shape[1] == 164


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("evaluate nowhere", "nowhere"),
        ("evaluate . --folds 11", "has 10 images"),
        ("evaluate cat", "directory of its own"),
        ("train . nowhere/model", "Cannot write"),
        ("predict cat/00.png cat", "Cannot read model"),
        ("describe cat/00.png cat/01.png", "Refusing to overwrite"),
        ("train . cat", "Cannot write"),
        ("train . model --jobs 0", "--jobs"),
        ("describe missing.png out", "missing.png"),
    ],
)
def test_error_is_one_line(image_directory, monkeypatch, capsys, command_line, message):
    monkeypatch.chdir(image_directory)
    assert main(command_line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error


def make_fast_classifier(**unused_params):
    encoder = sc.FisherVector(2, pca=4)
    svc = sc.OneVsRestSVC(kernel="linear")
    return make_pipeline(sc.DenseSampler(), sc.ColorMoments(), encoder, StandardScaler(), svc)


def read_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def workspace(image_directory, monkeypatch):
    """Run beside "photos" and a trained "photos.model", with a fast stand-in for each preset."""
    monkeypatch.chdir(image_directory.parent)
    for function_name in PRESETS.values():
        monkeypatch.setattr(presets, function_name, make_fast_classifier)
    assert run_command("train", "photos", "photos.model") == 0


WRITING_COMMANDS = {
    "train": ["train", "photos"],
    "evaluate": ["evaluate", "photos", "--preset", "fisher", "--report"],
    "predict": ["predict", "photos.model", "photos", "-o"],
    "describe": ["describe", "photos/cat/00.png"],
}


@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_command_replaces_only_its_own_output_type(workspace, capsys, command):
    for name, arguments in WRITING_COMMANDS.items():
        assert run_command(*arguments, name) == 0
    Path("labels.csv").write_text('"image","label"\n"0.png","a"\n')
    Path("counts.txt").write_text("12\n3\n7\n")
    Path("page.html").write_text('<!doctype html><html lang="en"><title>Notes</title>')
    shutil.copy("photos/cat/01.png", "image.tga")
    io.save_features("a.features", [np.eye(2)])
    arguments = WRITING_COMMANDS[command]
    assert run_command(*arguments, command) == 0
    unrelated_names = ["labels.csv", "counts.txt", "page.html", "image.tga", "a.features"]
    for name in [*unrelated_names, *WRITING_COMMANDS.keys() - {command}]:
        content = Path(name).read_bytes()
        assert run_command(*arguments, name) == 1
        assert "--force" in capsys.readouterr().err
        assert Path(name).read_bytes() == content
    assert run_command(*arguments, "labels.csv", "--force") == 0
    assert b'"0.png","a"' not in Path("labels.csv").read_bytes()


@pytest.mark.parametrize("command", WRITING_COMMANDS)
def test_command_never_replaces_its_input(workspace, capsys, command):
    os.symlink("photos/cat/00.png", "symbolic_link")
    os.link("photos/cat/00.png", "hard_link")
    names = ["photos/cat/../cat/00.png", "symbolic_link", "hard_link"]
    for name in [*names, *["photos.model"] * (command == "predict")]:
        content = Path(name).read_bytes()
        assert run_command(*WRITING_COMMANDS[command], name, "--force") == 1
        assert "is an input" in capsys.readouterr().err
        assert Path(name).read_bytes() == content


def test_train_keeps_a_file_that_appears_during_the_fit(workspace, monkeypatch):
    def make_classifier(**unused_params):
        Path("new.model").write_text("notes")
        return make_fast_classifier()

    monkeypatch.setattr(presets, "make_auto_classifier", make_classifier)
    assert run_command("train", "photos", "new.model") == 1
    assert Path("new.model").read_text() == "notes"


def write_unreadable_images():
    Path("photos/cat/empty.jpg").touch()
    Path("photos/cat/page.jpg").write_text("<html>404</html>")
    Path("photos/flower/truncated").write_bytes(Path("photos/cat/00.png").read_bytes()[:3000])
    os.symlink("nowhere", "photos/galaxies/dangling.png")
    return ["empty.jpg", "page.jpg", "truncated", "dangling.png"]


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_unreadable_images_are_listed_before_the_work(workspace, capsys, call_counts, command):
    names = write_unreadable_images()
    sc.clear_cache()
    assert run_command(*WRITING_COMMANDS[command], "output") == 1
    errors = capsys.readouterr().err
    assert all(name in errors for name in [*names, "--skip-unreadable"])
    assert not call_counts["descriptions"] and not Path("output").exists()

    assert run_command(*WRITING_COMMANDS[command], "output", "--skip-unreadable") == 0
    output = capsys.readouterr()
    assert all(name in output.err for name in names)
    assert "30 images" in output.out


def test_train_reports_a_class_without_readable_images(workspace, capsys):
    Path("photos/dog").mkdir()
    Path("photos/dog/empty.jpg").touch()
    Path("photos/emu").mkdir()
    assert run_command("train", "photos", "photos.model", "--skip-unreadable") == 0
    errors = capsys.readouterr().err
    assert "warning: The class 'dog' has no readable image" in errors
    assert re.search("^skcolor: warning: Skipped class directories.*emu", errors, re.MULTILINE)
    assert io.load_model("photos.model").classes_.tolist() == ["cat", "flower", "galaxies"]


def test_predict_marks_failed_rows(workspace, capsys):
    assert run_command("predict", "photos.model", "photos", "-o", "out.csv") == 0
    expected = [row | {"error": ""} for row in read_rows("out.csv")]
    names = [*write_unreadable_images(), "missing.png"]
    for _ in range(2):  # The second run replaces a table that has the column "error".
        assert run_command("predict", "photos.model", "photos", "missing.png", "-o", "out.csv") == 1
        assert "5 of 35 images failed" in capsys.readouterr().err
    rows = read_rows("out.csv")
    assert [row for row in rows if not row["error"]] == expected
    failed_rows = [row for row in rows if row["error"]]
    assert [Path(row["image"]).name for row in failed_rows] == names
    assert {row["label"] + row["score cat"] for row in failed_rows} == {""}


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-16"])
def test_output_is_independent_of_the_stdout_encoding(workspace, monkeypatch, encoding):
    Path("photos/cat").rename("photos/猫")
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(BytesIO(), encoding))
    assert run_command("train", "photos", "猫.model") == 0
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(BytesIO(), encoding))
    assert run_command("predict", "猫.model", "photos/猫/00.png") == 0
    (row,) = csv.DictReader(sys.stdout.buffer.getvalue().decode().splitlines())
    assert (row["image"], row["label"]) == ("photos/猫/00.png", "猫")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_commands_accept_file_names_that_are_not_utf8(workspace):
    os.rename(b"photos/flower/05.png", b"photos/cat/\xe9.png")
    os.rename(b"photos/cat", b"photos/caf\xe9")
    for command in "train", "evaluate":
        assert run_command(*WRITING_COMMANDS[command], command) == 0
    assert run_command("predict", "train", "photos", "-o", "out.csv") == 0
    assert read_rows("out.csv")[0]["label"] == "caf\\udce9"


def test_predict_trusted_names(workspace, capsys):
    model = io.load_model("photos.model")
    model.steps.insert(0, ("copy", FunctionTransformer(sorted)))
    io.save_model("custom.model", model)
    assert run_command("predict", "custom.model", "photos") == 1
    assert re.search("builtins.sorted.*--trusted", capsys.readouterr().err)
    assert run_command("predict", "custom.model", "photos", "--trusted", "builtins.sorted") == 0


def test_commands_hold_out_the_test_split(workspace, capsys):
    for path in Path("photos").glob("*/*.png"):
        split = ["Train", "Train", "Train", "validation", "TEST"][int(path.stem) % 5]
        os.renames(path, Path("splits", split, path.parent.name, path.name))
    assert run_command("train", "splits", "splits.model") == 0
    assert "3 classes from 24 images, without the test split" in capsys.readouterr().out
    for options, expected in [
        ([], "24 for training and 6 in the test split"),
        (["--folds", 2], "24 images, 3 classes, 2 folds, without the test split"),
    ]:
        assert run_command("evaluate", "splits", "--report", "a.html", *options) == 0
        assert expected in capsys.readouterr().out
        assert expected in Path("a.html").read_text("utf-8")

    Path("splits/TEST/cat").rename("splits/TEST/Cat")
    assert run_command("evaluate", "splits") == 1
    assert "['Cat'] have no training image" in capsys.readouterr().err
    assert run_command("train", "splits", "splits.model") == 0
    assert "'Cat' is only in the test split" in capsys.readouterr().err


def test_describe_writes_classic_sift(image_directory, tmp_path):
    image = image_directory / "galaxies/10.png"
    assert run_command("describe", image, tmp_path / "a.txt") == 0
    keypoints = transform_sample(sc.HarrisLaplace(), image)
    expected = transform_sample(sc.OpponentSIFT(bin_size=3, blur=0.7), keypoints)
    assert len(expected)
    np.testing.assert_array_equal(io.read_descriptors(tmp_path / "a.txt").values, expected.values)


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "skcolor", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert not re.search(r"\| +(sklearn|numba|numpy)$", result.stderr, re.MULTILINE)
