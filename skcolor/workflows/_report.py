"""Evaluations as a self-contained web page, in which every name is escaped."""

import base64
import html
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix

from skcolor._utils import FilePath, open_atomic
from skcolor.workflows._dataset import format_image_name
from skcolor.workflows._evaluation import Evaluation
from skcolor.workflows._metrics import binarize_labels
from skcolor.workflows._mistakes import Mistake, rank_mistakes
from skcolor.workflows._previews import make_preview
from skcolor.workflows._statistics import Estimate
from skcolor.workflows._summary import METRIC_TITLES, format_comparison, format_estimate
from skcolor.workflows._table import format_label

# Every release starts a report with this text, by which `is_report_file` recognizes one.
_PREAMBLE = (
    '<!doctype html><html lang="en"><meta charset="utf-8">\n'
    '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
    "<title>skcolor: "
)
_MAX_MISTAKES_SHOWN = 60
_CORRECT_RGB, _INCORRECT_RGB = "60,160,90", "220,70,50"
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1, h2, p, li, figure { overflow-wrap: anywhere }
h2 { border-top: 1px solid #ccc; margin-top: 2rem; padding-top: 1rem }
p { white-space: pre-line }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border: 1px solid #ccc; padding: .3rem .7rem; text-align: right }
td { vertical-align: top }
th:first-child { text-align: left; position: sticky; left: 0; background: #fff }
th:first-child { max-width: 30vw; overflow-wrap: break-word }
td small { display: block; white-space: nowrap }
.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(140px, 1fr)); gap: 1rem }
figure { margin: 0; font-size: 13px }
img { display: block; width: 100%; aspect-ratio: 4/3; object-fit: contain; background: #f4f4f4 }
img + img { margin-top: 2px }
small { color: #555 }
@media (max-width: 30rem) {
  h1 { font-size: 1.5rem }
  th, td { padding: .25rem .3rem; font-size: 13px }
  td small { white-space: normal }
  th:first-child { max-width: 38vw }
  .confusion tr:first-child th + th { writing-mode: vertical-rl }
}
"""
_EVIDENCE_LEGEND = (
    "The most confident mistakes come first. Red areas raise the named class's score and blue "
    "areas lower it, in the model that made the mistake, which was not trained on that image."
)
_METHOD = (
    "Each cell gives the value on the pooled held-out predictions, its 95% confidence interval "
    "over groups, and its chance level: what a classifier that disregards the images would score."
)


def _escape(value: Any) -> str:
    return html.escape(str(value))


def _render_table(column_names: Iterable[Any], rows: Iterable[tuple[Any, list[str]]]) -> str:
    """Return a table. Each row is its name and the HTML of its cells."""
    header = "".join(f"<th>{_escape(name)}</th>" for name in column_names)
    body = "".join(f"<tr><th>{_escape(name)}</th>{''.join(cells)}</tr>" for name, cells in rows)
    return f'<div class="scroll"><table><tr>{header}</tr>{body}</table></div>'


def _render_estimate(metric: str, estimate: Estimate) -> str:
    value, interval, chance = format_estimate(metric, estimate)
    if not interval:
        return f"<td>{value}</td>"
    return f"<td><b>{value}</b><small>{interval}</small><small>chance {chance}</small></td>"


def _render_overview(evaluations: Mapping[str, Evaluation]) -> str:
    columns = [evaluation.estimate_metrics() for evaluation in evaluations.values()]
    rows = [
        (title, [_render_estimate(metric, estimates[metric]) for estimates in columns])
        for metric, title in METRIC_TITLES.items()
        if all(metric in estimates for estimates in columns)
    ]
    rows.append(("seconds", [f"<td>{result.seconds:.0f}</td>" for result in evaluations.values()]))
    return _render_table(["metric", *evaluations], rows)


def _render_class_metrics(evaluation: Evaluation) -> str:
    image_counts = binarize_labels(evaluation.labels, evaluation.classes).sum(axis=0)
    rows = [
        (f"{label} ({count})", [_render_estimate(*item) for item in estimates.items()])
        for (label, estimates), count in zip(
            evaluation.estimate_class_metrics().items(), image_counts
        )
    ]
    return _render_table(["class (images)", "recall", "precision", "AP"], rows)


def _render_confusion_matrix(evaluation: Evaluation) -> str:
    classes = evaluation.classes
    matrix = confusion_matrix(evaluation.labels, evaluation.predicted_labels, labels=classes)
    rows = []
    for true_class, counts in zip(classes, matrix):
        opacities = 0.6 * np.sqrt(counts / max(counts.sum(), 1))
        colors = np.where(classes == true_class, _CORRECT_RGB, _INCORRECT_RGB)
        cells = [
            f'<td style="background: rgba({color},{opacity:.2f})">{count}</td>'
            for color, opacity, count in zip(colors, opacities, counts)
        ]
        rows.append((true_class, cells))
    table = _render_table(["true \\ predicted", *classes], rows)
    return f'<div class="confusion">{table}</div>'


def _render_preview(image: Any, alt_text: str, evidence_map: np.ndarray | None = None) -> str:
    stream = io.BytesIO()
    make_preview(image, evidence_map).save(stream, "JPEG", quality=80)
    encoded_jpeg = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="{_escape(alt_text)}" src="data:image/jpeg;base64,{encoded_jpeg}">'


def _render_mistake(evaluation: Evaluation, mistake: Mistake, root: FilePath) -> str:
    index, image = mistake.image_index, evaluation.images[mistake.image_index]
    name = format_image_name(image, evaluation.image_indices[index], root)
    true_label, predicted_label = (
        _escape(format_label(labels[index], evaluation.classes) or "no class")
        for labels in (evaluation.labels, evaluation.predicted_labels)
    )
    content = _render_preview(image, name)
    if index in evaluation.evidence_maps:
        title = f"evidence for {evaluation.classes[mistake.class_index]}"
        overlay = _render_preview(image, title, evaluation.evidence_maps[index])
        content += f"{overlay}<small>{_escape(title)}</small>"
    return (
        f"<figure>{content}<figcaption><b>{true_label}</b> predicted as <b>{predicted_label}</b>"
        f"<br><small>{_escape(name)}</small></figcaption></figure>"
    )


def _render_mistakes(evaluation: Evaluation, root: FilePath) -> str:
    mistakes = rank_mistakes(
        evaluation.classes, evaluation.labels, evaluation.predicted_labels, evaluation.scores
    )
    shown_mistakes = mistakes[: max(_MAX_MISTAKES_SHOWN, len(evaluation.evidence_maps))]
    figures = "".join(_render_mistake(evaluation, mistake, root) for mistake in shown_mistakes)
    heading = f"Mistakes: {len(mistakes)}"
    if len(shown_mistakes) < len(mistakes):
        heading += f" (the {len(shown_mistakes)} most confident are shown)"
    legend = f"<p><small>{_EVIDENCE_LEGEND}</small></p>" if evaluation.evidence_maps else ""
    return f'<h3>{heading}</h3>{legend}<div class="mistakes">{figures}</div>'


def write_report(
    path: FilePath,
    evaluations: Mapping[str, Evaluation],
    root: FilePath = ".",
    summary: str = "",
    *,
    notes: Sequence[str] = (),
) -> None:
    """Write one HTML file with the metrics, comparison, confusions and mistakes of classifiers.

    Parameters
    ----------
    path : str or path-like
        The file to write. It is replaced only once the new file is complete.
    evaluations : dict of str to Evaluation
        The results of :func:`evaluate_classifier` with the same folds, by the name to display.
    root : str or path-like, default="."
        The data set's directory. Its name is the title, and image paths are shown relative to it.
    summary : str, default=""
        Plain text to show under the title, such as :func:`format_protocol` returns.
    notes : list of str, default=()
        Plain-text warnings about the data, such as :func:`format_conflicts` returns.
    """
    root = os.path.abspath(os.path.expanduser(root))
    title = _escape(os.path.basename(root))
    sections = [
        f"{_PREAMBLE}{title}</title><style>{_STYLE}</style><h1>skcolor: {title}</h1>",
        f"<p>{_escape(summary)}</p>",
    ]
    if len(evaluations) > 1:
        sections.append(f"<p><b>{_escape(format_comparison(evaluations))}</b></p>")
    sections += [_render_overview(evaluations), f"<p><small>{_METHOD}</small></p>"]
    if notes:
        items = "".join(f"<li>{_escape(note)}</li>" for note in notes)
        sections.append(f"<h2>Warnings: {len(notes)}</h2><ul>{items}</ul>")
    for name, evaluation in evaluations.items():
        sections += [f"<h2>{_escape(name)}</h2>", _render_class_metrics(evaluation)]
        if evaluation.labels.ndim == 1:
            sections += ["<h3>Confusion matrix</h3>", _render_confusion_matrix(evaluation)]
        sections.append(_render_mistakes(evaluation, root))
    page = "\n".join([*sections, "</html>\n"])
    with open_atomic(path) as file:
        file.write(page.encode(errors="backslashreplace"))  # A file name may not be UTF-8.


def is_report_file(path: FilePath) -> bool:
    """Return whether any release's `write_report` wrote `path`."""
    with open(path, "rb") as file:
        return file.read(len(_PREAMBLE)) == _PREAMBLE.encode()
