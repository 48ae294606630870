"""Time the operations on a whole data set, for 1,000 images and for one, on one core.

python benchmarks/calls.py VOC_DIRECTORY [estimators|functions|commands]
"""

import csv
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import (
    PERSON_COLUMN,
    disable_cache,
    load_voc_split,
    measure_cost,
    print_table,
    render_plot,
    transform_eagerly,
    write_mosaic,
    write_thumbnails,
)
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skcolor as sc
from skcolor import datasets, io, metrics, plot
from skcolor.cli._choices import PRESETS

IMAGE_COUNT = 1000
# The `skcolor` command, with the caches disabled.
CLI_SCRIPT = (
    "import sys, skcolor, skcolor.cli;"
    "skcolor.set_config(cache_max_bytes=0, cache_directory=None);"
    "sys.exit(skcolor.cli.main())"
)


def time_call(function, *arguments):
    """Return the wall seconds of one call, formatted as a table cell."""
    with measure_cost() as cost:
        function(*arguments)
    return f"{cost['wall']:.3g}"


def time_estimator(name, estimator, X, y):
    """Return a table row with the times of `fit`, of a batch and of one sample."""
    fit_seconds = time_call(estimator.fit, X[:IMAGE_COUNT], y[:IMAGE_COUNT])
    method_name = "transform" if hasattr(estimator, "transform") else "decision_function"
    method, X_test = getattr(estimator, method_name), X[IMAGE_COUNT:]
    method(X_test[:1])  # Compile first.
    # The sample precedes the batch, which would store its result in the `memory` directory.
    sample_seconds = time_call(method, X_test[1:2])
    batch_seconds = time_call(method, X_test)
    return [name, fit_seconds, batch_seconds, sample_seconds]


def iter_estimator_cases(image_paths, cache_directory):
    """Yield each row's name, estimator and evaluated input."""
    descriptors = transform_eagerly(make_pipeline(sc.HarrisLaplace(200), sc.SIFT()), image_paths)
    signatures = sc.SignatureClusterer().transform(descriptors)
    histograms = sc.BagOfWords().fit_transform(descriptors)
    fisher_vectors = sc.FisherVector().fit_transform(descriptors)
    kernels = [
        sc.ExponentialKernel().fit(channel[:IMAGE_COUNT]).transform(channel)
        for channel in np.array_split(histograms, 4, axis=1)
    ]
    distances = -np.log(np.stack(kernels, axis=-1))
    branches = [("default", sc.ExponentialKernel()), ("chi2", sc.ExponentialKernel("chi2"))]
    region_boost = sc.RegionBoostClassifier(max_prototypes=5000)
    sc.pairwise_emd(signatures[:2])  # Compile first.
    sc.RegionBoostClassifier(1).fit(descriptors[:2], [0, 1])
    yield "`EMDKernel`", sc.EMDKernel(), signatures
    yield "`EMDKernel`, with an empty cache", sc.EMDKernel(memory=cache_directory), signatures
    yield "`EMDKernel`, with a full cache", sc.EMDKernel(memory=cache_directory), signatures
    yield "`EMDKernel`, 4 precomputed channels", sc.EMDKernel("precomputed"), distances
    yield "`EMDDistance`", sc.EMDDistance(), signatures
    yield "`EMDNystroem(200)`", sc.EMDNystroem(200), signatures
    yield "`ExponentialKernel`, Fisher vectors", sc.ExponentialKernel(), fisher_vectors
    yield "`ExponentialKernel`, χ² on 1,000 words", sc.ExponentialKernel("chi2"), histograms
    yield "`MultiFeatureKernelSum`, two on words", sc.MultiFeatureKernelSum(branches), histograms
    learned_sum = sc.MultiFeatureKernelSum(branches, "cv")
    yield "`MultiFeatureKernelSum`, with learned weights", learned_sum, histograms
    encoders = [("vlad", sc.VLAD()), ("moments", sc.SecondOrderPooling())]
    yield "`WeightedFeatureUnion`", sc.WeightedFeatureUnion(encoders), descriptors
    yield "`OneVsRestRidge`, Fisher vectors", sc.OneVsRestRidge(), fisher_vectors
    yield "`OneVsRestRidge(stacking=True)`", sc.OneVsRestRidge(stacking=True), fisher_vectors
    yield "`OneVsRestSVC`", sc.OneVsRestSVC(), kernels[0]
    yield "`OneVsRestSVC`, Fisher vectors", sc.OneVsRestSVC(kernel="linear"), fisher_vectors
    yield "`ChannelSelectionSVC`, 4 channels", sc.ChannelSelectionSVC(), distances
    yield "`RegionBoostClassifier`, 5,000 prototypes", region_boost, descriptors


def iter_function_cases(voc_directory, dataset_directory, model_path, image_paths, labels):
    """Yield each row's name, function and arguments."""
    rng = np.random.default_rng(0)
    scores = rng.random(labels.shape)
    kernel = rng.random((IMAGE_COUNT, IMAGE_COUNT))
    signatures = [sc.Signature(rng.random((40, 384), np.float32), np.ones(40)) for _ in image_paths]
    model = sc.EMDNystroem(2).fit(signatures), signatures

    yield "`load_voc2007`", datasets.load_voc2007, voc_directory
    yield "`load_image_folder`", datasets.load_image_folder, dataset_directory
    manifest_path = model_path.with_name("manifest.csv")
    with manifest_path.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *zip(image_paths, labels.argmax(axis=1))])
    yield "`load_image_manifest`", datasets.load_image_manifest, manifest_path
    yield "`find_duplicates`", datasets.find_duplicates, image_paths
    yield "`list_images`", datasets.list_images, dataset_directory
    yield "`load_sample_categories`", datasets.load_sample_categories
    yield "`save_model`, 1,000 signatures", io.save_model, model_path, model
    yield "`load_model`", io.load_model, model_path
    yield "`voc_average_precision`", metrics.voc_average_precision, labels, scores
    yield "`roc_equal_error_rate`", metrics.roc_equal_error_rate, labels, scores
    yield "`plot_average_precision`", render_plot, plot.plot_average_precision, labels, scores
    yield "`plot_kernel`", render_plot, plot.plot_kernel, kernel, labels.argmax(axis=1)
    yield "`plot_ranking`", render_plot, plot.plot_ranking, image_paths, scores[:, 0]


def time_command(*arguments):
    """Return the formatted wall seconds of one `skcolor` command, including Python's start-up."""
    command = [sys.executable, "-c", CLI_SCRIPT, *arguments]
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True))


def iter_command_rows(dataset_directory, model_path, image_paths):
    """Yield the times of `train` and `predict` with each preset, and then those of `describe`."""
    for preset in PRESETS:
        train_seconds = time_command(
            "train", dataset_directory, model_path, "--preset", preset, "--jobs", "1"
        )
        predict_seconds = [
            time_command("predict", model_path, input_path, "--jobs", "1")
            for input_path in (dataset_directory, *image_paths)
        ]
        yield [f"`--preset {preset}`", train_seconds, *predict_seconds]
    options = "--preset", "auto", "--jobs", "1", "--report", model_path.with_name("report.html")
    yield [
        "`evaluate --preset auto`",
        time_command("evaluate", dataset_directory, *options),
        *[""] * 4,
    ]
    features_path = model_path.with_name("features")
    describe_seconds = [time_command("describe", path, features_path) for path in image_paths]
    yield ["`describe`", "", "", *describe_seconds]


def copy_to_class_directories(image_paths, labels, dataset_directory):
    """Copy each image to the subdirectory of `dataset_directory` that its label names."""
    for image_path, label in zip(image_paths, labels):
        class_directory = dataset_directory / str(label)
        class_directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(image_path, class_directory)


def main(voc_directory, table_pattern=""):
    disable_cache()
    image_paths, labels = load_voc_split(voc_directory, "test")
    image_paths, labels = image_paths[: 2 * IMAGE_COUNT], labels[: 2 * IMAGE_COUNT]
    train_paths, train_labels = image_paths[:IMAGE_COUNT], labels[:IMAGE_COUNT]
    with tempfile.TemporaryDirectory() as work_directory, threadpool_limits(1):
        dataset_directory = Path(work_directory, "classes")
        model_path = Path(work_directory, "model")
        thumbnail_paths = write_thumbnails(train_paths, work_directory)
        has_person = train_labels[:, PERSON_COLUMN] == 1
        copy_to_class_directories(thumbnail_paths, has_person, dataset_directory)
        if re.search(table_pattern, "estimators"):
            cases = iter_estimator_cases(image_paths, work_directory)
            rows = (time_estimator(*case, labels) for case in cases)
            print_table(["seconds", "fit 1,000", "apply to 1,000", "apply to one"], rows)
        if re.search(table_pattern, "functions"):
            cases = iter_function_cases(
                voc_directory, dataset_directory, model_path, train_paths, train_labels
            )
            rows = ([name, time_call(*call)] for name, *call in cases)
            print_table(["function", "seconds"], rows)
        if re.search(table_pattern, "commands"):
            columns = ["train, 1,000 of 32×32", "predict them", "one 32×32", "one VOC", "one 12 MP"]
            mosaic_path = write_mosaic(image_paths, work_directory, megapixels=12)
            input_paths = thumbnail_paths[0], image_paths[0], mosaic_path
            rows = iter_command_rows(dataset_directory, model_path, input_paths)
            print_table(["seconds", *columns], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
