"""Time the per-image operations on small and large files, on one core.

python benchmarks/sizes.py VOC_DIRECTORY [PATTERN_OF_ROWS]
"""

import dataclasses
import functools
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import (
    disable_cache,
    load_voc_split,
    measure_cost,
    print_table,
    render_plot,
    transform_eagerly,
    write_mosaic,
    write_thumbnails,
)
from PIL import Image
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skcolor as sc
from skcolor import datasets, inspection, io, metrics, plot, presets
from skcolor.cli._choices import DESCRIPTORS, DETECTORS

COLUMNS = ["32×32, one", "32×32, 1,000", "VOC, one", "VOC, 20", "12 MP, one"]
SINGLE_VOC_COLUMN = COLUMNS.index("VOC, one")
ENCODER_TYPES = (
    sc.BagOfWords,
    sc.VLAD,
    sc.FisherVector,
    sc.SecondOrderPooling,
    sc.PrototypeDistances,
)


class Case(NamedTuple):
    """A table row: a function of a batch, and one batch of evaluated samples for each column."""

    name: str
    process_batch: Callable
    batches: list
    max_samples: int | None = None  # Only this many samples of each batch are timed.


def make_batch_function(process_sample):
    return lambda batch: [process_sample(sample) for sample in batch]


def make_stage_case(stage, batches):
    return Case(type(stage).__name__, functools.partial(transform_eagerly, stage), batches)


def read_working_images(stage, batch):
    """These stages only record their change, so read the pixels too."""
    for image in stage.transform(batch):
        sc.read_image(image)


def make_masked_image(path):
    with Image.open(path) as image:
        return sc.MaskedImage(path, np.tri(image.height, image.width, dtype=bool))


def iter_stage_cases(images, keypoints, descriptors):
    yield Case("read_image", make_batch_function(sc.read_image), images)
    for stage in sc.SelectBands([2, 1, 0]), sc.RescaleIntensity((10, 200)).fit(images[0]):
        yield Case(
            f"{type(stage).__name__}, read_image",
            functools.partial(read_working_images, stage),
            images,
        )
    masked_images = [[make_masked_image(path) for path in batch] for batch in images]
    yield Case("read_image of a MaskedImage", make_batch_function(sc.read_image), masked_images)
    yield Case("find_duplicates", datasets.find_duplicates, images)
    yield Case("find_unreadable_images", datasets.find_unreadable_images, images)
    for class_name in "Shrink", *DETECTORS:
        yield make_stage_case(getattr(sc, class_name)(), images)
    yield make_stage_case(sc.FunctionSegmenter(lambda image: image[..., 0] > 0.5), images)
    for class_name in DESCRIPTORS:
        yield make_stage_case(getattr(sc, class_name)(), keypoints)
    union = sc.DescriptorUnion([("sift", sc.SIFT()), ("color", sc.ColorMoments())])
    yield make_stage_case(union, keypoints)
    for stage in sc.CanonicalizePose(), sc.MeanPooling(), sc.SignatureClusterer():
        yield make_stage_case(stage, descriptors)
    for encoder_type in ENCODER_TYPES:
        fitted_encoder = encoder_type().fit(descriptors[SINGLE_VOC_COLUMN])
        yield Case(f"{encoder_type.__name__}.fit", encoder_type().fit, descriptors)
        # An encoder never defers its rows, so it needs no PerImage.
        yield Case(f"{encoder_type.__name__}.transform", fitted_encoder.transform, descriptors)


def iter_function_cases(work_directory, keypoints, descriptors):
    features_path = Path(work_directory, "features")

    def round_trip_descriptor_files(file_format, batch):
        for sample in batch:
            io.write_descriptors(features_path, sample, file_format)
            io.read_descriptors(features_path)

    def round_trip_feature_file(batch):
        io.save_features(features_path, batch)
        io.load_features(features_path)

    def round_trip_opencv(batch):
        for sample in batch:
            io.from_opencv(io.to_opencv(sample), "")

    def compute_self_repeatability(batch):
        for sample in batch:
            metrics.repeatability(sample, sample, np.eye(3))

    for file_format in io.FORMATS:
        round_trip = functools.partial(round_trip_descriptor_files, file_format)
        yield Case(f"write_descriptors, read_descriptors: {file_format}", round_trip, descriptors)
    yield Case("save_features, load_features", round_trip_feature_file, descriptors)
    yield Case("to_opencv, from_opencv", round_trip_opencv, keypoints)
    yield Case("repeatability", compute_self_repeatability, keypoints, max_samples=3)


def render_first_sample(plot_function, argument_count, batch):
    render_plot(plot_function, *[batch[0]] * argument_count)


def iter_plot_cases(images, keypoints, descriptors):
    segmenter = sc.SimilarityMeasureSegmenter()
    segmentations = [transform_eagerly(segmenter, batch[:1]) for batch in images]
    for plot_function, batches, argument_count in (
        (plot.plot_boosted_image, images, 1),
        (plot.plot_keypoints, keypoints, 1),
        (plot.plot_segments, segmentations, 1),
        (plot.plot_signature, descriptors, 1),
        (plot.plot_emd_flow, descriptors, 2),
    ):
        render_batch = functools.partial(render_first_sample, plot_function, argument_count)
        yield Case(plot_function.__name__, render_batch, batches, max_samples=1)


def iter_preset_cases(images, train_paths, train_labels):
    @functools.cache  # The untimed first call fits, so only the selected rows fit a preset.
    def fit_preset(preset_name):
        return getattr(presets, preset_name)().fit(train_paths, train_labels)

    def predict_batch(preset_name, batch):
        return fit_preset(preset_name).predict(batch)

    def plot_evidence(preset_name, batch):
        evidence_map = inspection.compute_evidence_map(fit_preset(preset_name), batch[0], 0)
        render_plot(plot.plot_evidence_map, batch[0], evidence_map)

    for name in presets.__all__:
        # A network takes the same time for every image.
        max_samples = 20 if name == "make_pretrained_classifier" else None
        yield Case(f"{name}().predict", functools.partial(predict_batch, name), images, max_samples)
        plot_batch = functools.partial(plot_evidence, name)
        yield Case(f"compute_evidence_map, plot_evidence_map: {name}", plot_batch, images, 1)


def time_case(case):
    """Return a table row with the milliseconds per image of each batch."""
    case.process_batch(case.batches[SINGLE_VOC_COLUMN])  # Compile first.
    cells = []
    for batch in case.batches:
        samples = batch[: case.max_samples]
        with measure_cost() as cost:
            case.process_batch(samples)
        cells.append(f"{1000 * cost['wall'] / len(samples):,.1f}")
    return [f"`{case.name}`", *cells]


def main(voc_directory, row_pattern=""):
    disable_cache()
    image_paths, _ = load_voc_split(voc_directory, "test")
    with (
        tempfile.TemporaryDirectory() as work_directory,
        threadpool_limits(1),
        measure_cost() as cost,
    ):
        thumbnails = write_thumbnails(image_paths[:1000], work_directory)
        mosaic_path = write_mosaic(image_paths, work_directory, megapixels=12)
        images = [thumbnails[:1], thumbnails, image_paths[:1], image_paths[:20], [mosaic_path]]
        extractor = make_pipeline(sc.HarrisLaplace(), sc.SIFT())
        descriptors = [transform_eagerly(extractor, batch) for batch in images]
        # A copy has no lineage, so a stage cannot reuse the pixels that an earlier one decoded.
        keypoints = [[dataclasses.replace(item.regions) for item in batch] for batch in descriptors]
        cases = [
            *iter_stage_cases(images, keypoints, descriptors),
            *iter_function_cases(work_directory, keypoints, descriptors),
            *iter_plot_cases(images, keypoints, descriptors),
            *iter_preset_cases(images, image_paths[:10], np.arange(10) % 2),
        ]
        rows = (time_case(case) for case in cases if re.search(row_pattern, case.name))
        print_table(["ms per image", *COLUMNS], rows)
    print(f"Peak memory: {cost['peak']:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
