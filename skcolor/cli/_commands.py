"""The commands: each passes its arguments to the Python API, and prints the result."""

import os
import sys
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

import skcolor
from skcolor import datasets, io, presets, workflows
from skcolor.cli._choices import PRESETS
from skcolor.cli._output import print_csv, print_diagnostic, print_result, print_warning

_CLASSIC_SIFT_PARAMS = {"bin_size": 3.0, "blur": 0.7}  # What other programs expect.
_EVIDENCE_MAP_COUNT = 6
_MANIFEST_SUFFIXES = ".csv", ".tsv", ".txt"
_METRICS_ROW = "{:<14}{:>9}{:>10}{:>7}{:>9}"


def _get_execution_params(arguments: Namespace) -> dict[str, Any]:
    if arguments.jobs == 0:
        raise ValueError("--jobs must be a number of cores, or -1 for all of them, got 0.")
    return {"n_jobs": arguments.jobs, "verbose": not arguments.quiet and sys.stderr.isatty()}


def _make_preset(name: str, memory: str | None, arguments: Namespace) -> Any:
    return getattr(presets, PRESETS[name])(memory=memory, **_get_execution_params(arguments))


def _check_outputs(
    output_types: dict[Any, str], inputs: Iterable[Any], force: bool
) -> Callable[[], None]:
    """Check each output path that is not None, and return a function that repeats the check."""
    input_paths = workflows.list_input_paths(inputs)

    def check_outputs() -> None:
        for path, output_type in output_types.items():
            if path is not None:
                workflows.check_output_path(path, output_type, input_paths, force=force)

    check_outputs()
    return check_outputs


def _load_dataset(arguments: Namespace) -> Bunch:
    dataset = workflows.load_dataset(arguments.dataset, encoding=arguments.encoding)
    if dataset.ignored_columns:
        print_warning(f"The columns {dataset.ignored_columns} are ignored.")
    return dataset


def _load_images(path: str, arguments: Namespace) -> list[Any]:
    """Return the images of a directory, of a manifest, or else `path` itself."""
    if os.path.isdir(path):
        return datasets.list_images(path)
    if not path.lower().endswith(_MANIFEST_SUFFIXES):
        return [path]
    manifest = datasets.load_image_manifest(path, encoding=arguments.encoding, require_labels=False)
    return list(manifest.images)


def _select_rows(dataset: Bunch, mask: np.ndarray) -> list[str]:
    """Keep the images of `mask` in place, and return the classes that lose their last image."""
    target = dataset.target
    indicators = target if target.ndim == 2 else target[:, None] == range(len(dataset.target_names))
    is_lost = indicators.any(axis=0) & ~indicators[mask].any(axis=0)
    for name in "images", "target", "labels", "split", "groups":
        if dataset[name] is not None:
            dataset[name] = dataset[name][mask]
    return np.array(dataset.target_names)[is_lost].tolist()


def _remove_unreadable_images(dataset: Bunch, arguments: Namespace) -> None:
    """Print every unreadable image, and remove them if the job may continue."""
    errors = datasets.find_unreadable_images(dataset.images, **_get_execution_params(arguments))
    if not errors:
        return
    _print_image_errors(dataset.images, errors)
    summary = f"{len(errors)} of {len(dataset.images)} images are unreadable"
    if not arguments.skip_unreadable:
        raise ValueError(f"{summary}. Repair or remove them, or pass --skip-unreadable.")
    print_warning(f"{summary}, and are skipped.")
    for name in _select_rows(dataset, ~np.isin(np.arange(len(dataset.images)), list(errors))):
        print_warning(f"The class {name!r} has no readable image.")


def _print_image_errors(images: Any, errors: dict[int, str]) -> None:
    for index, message in sorted(errors.items()):
        path, *_ = workflows.list_input_paths([images[index]])
        print_diagnostic(f"skcolor: {'' if path in message else f'{path}: '}{message}")


def _prepare_dataset(dataset: Bunch, arguments: Namespace) -> tuple[workflows.Grouping, list[str]]:
    """Check the images and classes, and return their grouping and its printed label conflicts."""
    _remove_unreadable_images(dataset, arguments)
    if len(class_names := np.unique(dataset.labels).tolist()) < 2:
        raise ValueError(
            f"{arguments.dataset} needs at least two classes with training images, "
            f"got {class_names}."
        )
    grouping = workflows.group_images(
        dataset.images, dataset.labels, dataset.groups, **_get_execution_params(arguments)
    )
    conflicts = workflows.format_conflicts(
        grouping,
        dataset.images,
        dataset.labels,
        class_names=dataset.target_names,
        root=dataset.root,
    )
    for conflict in conflicts:
        print_warning(conflict)
    return grouping, conflicts


def run_demo(arguments: Namespace) -> None:
    dataset, params = datasets.load_sample_categories(), _get_execution_params(arguments)
    gray_stages = [skcolor.HarrisLaplace(min_scale=1)], [skcolor.SIFT()]
    color_stages = [skcolor.ColorHarrisLaplace(min_scale=1)], [skcolor.OpponentSIFT()]
    models = {
        "gray SIFT, EMD kernel": presets.make_color_emd_classifier(*gray_stages, **params),
        "color SIFT, EMD kernel": presets.make_color_emd_classifier(*color_stages, **params),
        "regions, boosting": presets.make_region_boost_classifier(200, **params),
    }
    print_result(
        f"Which of {len(dataset.target_names)} photographs is a crop from, under varying light?\n"
        f"{len(dataset.train)} training and {len(dataset.test)} test crops. "
        f"A first run also compiles.\n\n{'features':<26}accuracy"
    )
    for name, model in models.items():
        model.fit(dataset.images[dataset.train], dataset.target[dataset.train])
        accuracy = model.score(dataset.images[dataset.test], dataset.target[dataset.test])
        print_result(f"{name:<26}{accuracy:8.1%}")


def run_evaluate(arguments: Namespace) -> None:
    outputs = [path for path in (arguments.output, arguments.predictions) if path is not None]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise ValueError(f"--report and --predictions must differ, got {arguments.output} twice.")
    dataset = _load_dataset(arguments)
    output_types = {arguments.output: "report", arguments.predictions: "predictions"}
    inputs = [arguments.dataset, *dataset.images]
    recheck_outputs = _check_outputs(output_types, inputs, arguments.force)
    grouping, notes = _prepare_dataset(dataset, arguments)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as records:
        folds = workflows.make_folds(
            dataset.labels, dataset.split, arguments.folds, groups=grouping.groups
        )
    for record in records or ():
        print_warning(record.message)
        notes.append(str(record.message))
    protocol = workflows.format_protocol(dataset.labels, folds, dataset.split, grouping)
    print_result(f"{protocol}\n")
    print_result(_METRICS_ROW.format("preset", "accuracy", "balanced", "mAP", "seconds"))
    evaluations = {}
    cache_directory = arguments.cache or skcolor.get_config()["cache_directory"]
    with tempfile.TemporaryDirectory(prefix="skcolor-") as temporary_directory:
        for name in dict.fromkeys(arguments.preset or PRESETS):
            # Each fold fits its own Fisher codebook, so a temporary cache would have no hits.
            shares_features = name not in ("auto", "fisher") and len(folds) > 1
            memory = cache_directory or (temporary_directory if shares_features else None)
            evaluations[name] = workflows.evaluate_classifier(
                _make_preset(name, memory, arguments),
                dataset.images,
                dataset.labels,
                folds,
                groups=grouping.groups,
                class_names=dataset.target_names,
                n_evidence_maps=0 if arguments.output is None else _EVIDENCE_MAP_COUNT,
            )
            print_result(_METRICS_ROW.format(name, *workflows.format_metrics(evaluations[name])))
    print_result(f"\n{workflows.format_evaluations(evaluations)}")
    recheck_outputs()
    if arguments.predictions is not None:
        workflows.write_out_of_fold_predictions(arguments.predictions, evaluations)
    if arguments.output is not None:
        workflows.write_report(arguments.output, evaluations, dataset.root, protocol, notes=notes)


def run_train(arguments: Namespace) -> None:
    dataset = _load_dataset(arguments)
    inputs = [arguments.dataset, *dataset.images]
    recheck_output = _check_outputs({arguments.output: "model"}, inputs, arguments.force)
    exclusion = ""
    if held_out_split := workflows.get_held_out_split(dataset.split):
        exclusion = f", without the {held_out_split} split"
        for name in _select_rows(dataset, dataset.split != held_out_split):
            print_warning(f"The class {name!r} is only in the {held_out_split} split.")
    grouping, _ = _prepare_dataset(dataset, arguments)
    model = workflows.fit_classifier(
        _make_preset(arguments.preset, arguments.cache, arguments),
        dataset.images,
        dataset.labels,
        groups=grouping.groups,
        class_names=dataset.target_names,
    )
    workflows.set_execution_params(model, n_jobs=None, verbose=False)
    recheck_output()
    io.save_model(arguments.output, model)
    print_result(
        f"Saved {arguments.output}: {len(model.classes_)} classes from {len(dataset.labels)} "
        f"images{exclusion}."
    )


def run_predict(arguments: Namespace) -> None:
    try:
        model = io.load_model(arguments.model, trusted=arguments.trusted)
    except ValueError as error:
        if "trusted=" in str(error):
            error.add_note("On the command line, pass that name as --trusted NAME.")
        raise
    images = [image for path in arguments.images for image in _load_images(path, arguments)]
    if not images:
        raise ValueError(f"Found no images in {', '.join(arguments.images)}.")
    inputs = [arguments.model, *arguments.images, *images]
    recheck_output = _check_outputs({arguments.output: "predictions"}, inputs, arguments.force)
    params = _get_execution_params(arguments)
    workflows.set_execution_params(model, **params)
    predictions = workflows.predict_images(model, images, **params)
    if arguments.output is None:
        print_csv(workflows.format_predictions(predictions))
    else:
        recheck_output()
        workflows.write_predictions(arguments.output, predictions)
    if predictions.errors:
        sys.stdout.flush()
        _print_image_errors(images, predictions.errors)
        raise ValueError(
            f"{len(predictions.errors)} of {len(images)} images failed. Their rows have no label, "
            'and give the reason in the column "error".'
        )


def _name_descriptor_files(images: list[Any], arguments: Namespace) -> list[str]:
    """Create the output directory, and return a path in it for each row of a manifest."""
    os.makedirs(arguments.output, exist_ok=True)
    stems = [Path(workflows.list_input_paths([image])[0]).stem for image in images]
    names = [f"{index}-{stem}.{arguments.format}" for index, stem in enumerate(stems)]
    return [os.path.join(arguments.output, name) for name in names]


def run_describe(arguments: Namespace) -> None:
    images, output_paths = [arguments.image], [arguments.output]
    if arguments.image.lower().endswith(_MANIFEST_SUFFIXES):
        images = _load_images(arguments.image, arguments)
        output_paths = _name_descriptor_files(images, arguments)
    output_types = dict.fromkeys(output_paths, "descriptors")
    _check_outputs(output_types, [arguments.image, *images], arguments.force)
    detector = getattr(skcolor, arguments.detector)()
    describer = getattr(skcolor, arguments.descriptor)()
    if isinstance(describer, skcolor.SIFT):
        describer.set_params(**_CLASSIC_SIFT_PARAMS)
    records = workflows.describe_images(images, detector, describer)
    for path, descriptors in zip(output_paths, records):
        io.write_descriptors(path, descriptors, arguments.format)
        region_count, feature_count = descriptors.values.shape
        print_diagnostic(f"Wrote {path}: {region_count} regions of {feature_count} values.")
