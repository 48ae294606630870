import pytest

import skcolor as sc
from skcolor.datasets import load_image_manifest

TEXT = "path,label,group,split\ncat/a.png,cat,p1,train\nb é.png,chèvre,p2,test\n"


@pytest.fixture
def load_text(tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/a.png").touch()

    def load_text(text, file_encoding="utf-8", **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(file_encoding))
        return load_image_manifest(tmp_path / "labels.csv", **options)

    return load_text


VARIANTS = {
    "plain": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "byte_order_mark": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "spaces": TEXT.replace(",", " , "),
    "case": TEXT.replace("path,label", "PATH,Label").replace("test", "TEST").replace("p1", "P1"),
    "path_case": TEXT.replace("cat/a.png", "Cat/A.PNG"),
    "headings": TEXT.replace("path,label,group", "File name,Class,Patient ID"),
    "empty_rows": TEXT.replace("\n", "\n\n,,,\n"),
    "empty_columns": "".join(f",{line},,\n" for line in TEXT.splitlines()),
    "title": 'Image\n"Study 3; 5" plates,,\n\n' + TEXT,
    "separator_line": "sep=;\n" + TEXT.replace(",", ";"),
    "backslashes": TEXT.replace("cat/", ".\\cat\\"),
    "repeated_header": TEXT.replace("train\n", "train\npath,label,group,split\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_spreadsheet_variants_give_one_result(load_text, tmp_path, variant):
    dataset = load_text(VARIANTS[variant])
    assert dataset.images.tolist() == [str(tmp_path / "cat/a.png"), str(tmp_path / "b é.png")]
    assert (dataset.target.tolist(), dataset.target_names) == ([0, 1], ["cat", "chèvre"])
    assert (dataset.groups.tolist(), dataset.split.tolist()) == (["p1", "p2"], ["train", "test"])


@pytest.mark.parametrize(("encoding", "line_number"), [("cp1252", 3), ("utf-16", 1)])
def test_other_encodings_must_be_named(load_text, encoding, line_number):
    with pytest.raises(ValueError, match=f"line {line_number}: .*not utf-8.*--encoding"):
        load_text(TEXT, encoding)
    assert load_text(TEXT, encoding, encoding=encoding).target_names == ["cat", "chèvre"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected a header"),
        ("a.png,cat\n", "line 1: expected a header.*a.png,cat"),
        ("title\npath,label\n\n", "line 2: the header has no rows"),
        ("file,image,label\na,b,c", r"line 1: .*\['file', 'image'\] could be the path"),
        ("path,label\n\na.png\n", "line 3: the label is empty"),
        ("path,label\na.png,cat\0\n", "line 2: .*control character"),
        ("path,label\n,cat\n", "line 2: the path is empty"),
        ("path,label\na.png,cat,dog\n", r"line 2: the cells \['dog'\] have no heading"),
        ('path,label\na.png,"cat\nb.png,dog\n', "line 2: .*quotation marks"),
        ("path,label,group\na.png,cat,1\nb.png,cat,\n", "line 3: the group is empty"),
        ("path,label,split\na.png,cat,dev\n", "line 2: the split .*'dev'"),
        ("path,label,box\na.png,cat,1 2 3\n", "line 2: a box must"),
        ("path,label,box\na.png,cat,5 5 4 9\n", "line 2: a box must"),
        ("path,label,box\na.png,cat,0 0 1.000 9\n", "line 2: .*whole pixels.*1.000"),
        ("path,label,left,top\na.png,cat,1,2\n", "line 2: a box must"),
    ],
)
def test_error_names_line_and_cause(load_text, text, message):
    with pytest.raises(ValueError, match=message):
        load_text(text)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        *((label, "spelling of 'cat' on line 2") for label in ["Cat", "cat.", "ｃａｔ"]),
        ("cat;R&D", "multilabel"),
        ("#N/A", "missing"),
        ('"cat, dog"', "several"),
    ],
)
def test_suspicious_label_warns(load_text, label, message):
    with pytest.warns(UserWarning, match=f"line 3: .*{message}"):
        assert len(load_text(f"path,label\na.png,cat\nb.png,{label}\n").target_names) == 2


def test_several_labels(load_text):
    dataset = load_text('path;labels;notes\na.png;"dog; cat"\nb.png;\nc.png;emu|cat;x\n')
    assert dataset.target_names == ["cat", "dog", "emu"]
    assert dataset.target.tolist() == [[1, 1, 0], [0, 0, 0], [1, 0, 1]]
    assert (dataset.split, dataset.groups, dataset.ignored_columns) == (None, None, ["notes"])


@pytest.mark.parametrize(
    ("headings", "cells"), [("box", '"(1, 2, 30, 40)"'), ("xmin,ymin,xmax,ymax", "1,2.0,30,40")]
)
def test_regions(load_text, tmp_path, headings, cells):
    text = f"path,label,mask,{headings}\na.png,cat,,{cells}\nb.png,cat,m\\b.png\nc.png,dog\n"
    boxed, masked, plain = load_text(text).images
    assert isinstance(boxed, sc.MaskedImage) and tuple(boxed.box) == (1, 2, 30, 40)
    assert (masked.image, masked.mask) == (str(tmp_path / "b.png"), str(tmp_path / "m/b.png"))
    assert plain == str(tmp_path / "c.png")


@pytest.mark.parametrize("text", ["path\na.png\n", "path,label,split\na.png,,\n"])
def test_labels_are_optional_for_prediction(load_text, tmp_path, text):
    dataset = load_text(text, require_labels=False)
    assert (dataset.images.tolist(), dataset.target) == ([str(tmp_path / "a.png")], None)
