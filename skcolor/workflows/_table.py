"""Predictions as CSV, in which a spreadsheet evaluates no name as a formula."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from skcolor._utils import FilePath, open_atomic
from skcolor.workflows._dataset import format_image_name, format_region
from skcolor.workflows._evaluation import Evaluation
from skcolor.workflows._prediction import Predictions

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_OUT_OF_FOLD_COLUMNS = (
    "classifier",
    "index",
    "image",
    "region",
    "group",
    "fold",
    "true",
    "predicted",
)
_HEADER = re.compile(
    rb'(\xef\xbb\xbf)?("image","label"|"%s")(,"score ([^"]|"")*")+(,"error")?\r?\n'
    % '","'.join(_OUT_OF_FOLD_COLUMNS).encode()
)
_MAX_HEADER_BYTES = 1 << 20
_SCORE_DECIMALS = 4


def _escape_formula(value: Any) -> str:
    text = str(value)
    is_formula = _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def format_label(label: Any, classes: np.ndarray) -> str:
    """Return a class, or the classes of a multilabel row, separated by semicolons."""
    if np.ndim(label):
        return ";".join(map(str, classes[np.flatnonzero(label)]))
    return str(label)


def format_predictions(predictions: Predictions) -> str:
    """Return predictions as CSV text, with one row per image.

    The columns are "image", "label", "score NAME" for each class and, only if an image failed,
    "error". A multilabel model's label is its predicted classes, separated by semicolons.

    Parameters
    ----------
    predictions : Predictions
        The result of :func:`predict_images`.

    Returns
    -------
    str
        The table. Text that a spreadsheet would evaluate as a formula has a leading apostrophe.
    """
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    score_columns = [f"score {name}" for name in predictions.classes]
    error_columns = ["error"] if predictions.errors else []
    writer.writerow(["image", "label", *score_columns, *error_columns])
    for index, image in enumerate(predictions.images):
        name = _escape_formula(format_image_name(image, index))
        if index in predictions.errors:
            message = _escape_formula(predictions.errors[index])
            writer.writerow([name, "", *[""] * len(score_columns), message])
        else:
            label = _escape_formula(format_label(predictions.labels[index], predictions.classes))
            scores = predictions.scores[index].round(_SCORE_DECIMALS).tolist()
            writer.writerow([name, label, *scores, *[""] * len(error_columns)])
    # The bytes of a file name that is not UTF-8 are surrogates, which no codec accepts.
    return stream.getvalue().encode(errors="backslashreplace").decode()


def write_predictions(path: FilePath, predictions: Predictions) -> None:
    """Write the table of :func:`format_predictions` as UTF-8 with a byte-order mark.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced only once the new file is complete.
    predictions : Predictions
        The result of :func:`predict_images`.
    """
    with open_atomic(path) as file:
        # Without the mark, Excel decodes the file with the system's code page.
        file.write(format_predictions(predictions).encode("utf-8-sig"))


def write_out_of_fold_predictions(path: FilePath, evaluations: Mapping[str, Evaluation]) -> None:
    """Write one CSV row for each classifier and held-out image, from which its metrics follow.

    The columns are "classifier", "index" (in the evaluated images), "image", "region", "group",
    "fold", "true", "predicted" and "score NAME" for each class. Scores are not rounded. Text is
    encoded and escaped as by :func:`write_predictions`.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced only once the new file is complete.
    evaluations : dict of str to Evaluation
        The results of :func:`evaluate_classifier` for the same classes, by classifier name.
    """
    class_lists = {tuple(evaluation.classes.tolist()) for evaluation in evaluations.values()}
    if len(class_lists) != 1:
        raise ValueError(f"evaluations must share one list of classes, got {list(class_lists)}.")
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*_OUT_OF_FOLD_COLUMNS, *(f"score {name}" for name in class_lists.pop())])
    for name, evaluation in evaluations.items():
        for row in np.argsort(evaluation.image_indices):
            image, index = evaluation.images[row], int(evaluation.image_indices[row])
            labels = evaluation.labels[row], evaluation.predicted_labels[row]
            cells = [
                str(name),
                index,
                format_image_name(image, index),
                format_region(image),
                str(evaluation.groups[row]),
                int(evaluation.fold_indices[row]),
                *(format_label(label, evaluation.classes) for label in labels),
                *evaluation.scores[row].tolist(),
            ]
            writer.writerow(_escape_formula(c) if isinstance(c, str) else c for c in cells)
    with open_atomic(path) as file:
        file.write(stream.getvalue().encode("utf-8-sig", "backslashreplace"))


def is_predictions_file(path: FilePath) -> bool:
    """Return whether `path` starts with the header of either table, and has no other column."""
    with open(path, "rb") as file:
        return _HEADER.match(file.read(_MAX_HEADER_BYTES)) is not None
