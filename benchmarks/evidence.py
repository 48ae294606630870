"""Deletion, localization and cost of the evidence maps of each preset, on VOC2007.

    python benchmarks/evidence.py VOC_DIRECTORY MODEL_DIRECTORY

Each preset is fitted on every 20th trainval image, and stored in MODEL_DIRECTORY. Each evaluated
image is explained for one of its classes, drawn at random. `--split trainval` evaluates images that
are neither in the training sample nor in the test set, for choosing `--smoothing`.

Deletion fills a tenth of the pixels with the image's mean color. Scattered pixels would add edges
everywhere, so the random tenth has the shape of the top tenth, shifted cyclically by a random
offset. Intervals are 95% percentile intervals from a bootstrap of the images.
"""

import argparse
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from common import disable_cache, load_voc_split, print_table
from threadpoolctl import threadpool_limits

import skcolor as sc
from skcolor import io, presets
from skcolor.datasets import load_voc2007
from skcolor.inspection import compute_evidence_map

PRESET_NAMES = "fisher", "color_emd", "region_boost"
TRAINING_STRIDE = 20
RESAMPLE_COUNT = 10_000


def load_or_fit_model(arguments, preset_name):
    path = arguments.model_directory / f"{preset_name}.model"
    if not path.exists():
        model = getattr(presets, f"make_{preset_name}_classifier")()
        model.fit(*load_voc_split(arguments.voc_directory, "trainval", TRAINING_STRIDE))
        io.save_model(path, model)
    return io.load_model(path)


def iter_cases(arguments):
    """Yield an image's pixels, one of its classes, and the mask of that class's boxes."""
    data, generator = (
        load_voc2007(arguments.voc_directory, arguments.split),
        np.random.default_rng(0),
    )
    indices = generator.permutation(len(data.images))
    if arguments.split == "trainval":
        indices = indices[indices % TRAINING_STRIDE != 0]
    for index in indices[: arguments.image_count]:
        path = Path(data.images[index])
        pixels, class_index = sc.read_image(path), generator.choice(data.target[index].nonzero()[0])
        is_in_box = np.zeros(pixels.shape[:2], bool)
        annotation = ElementTree.parse(path.parents[1] / "Annotations" / f"{path.stem}.xml")
        for item in annotation.findall("object"):
            if item.findtext("name") == data.target_names[class_index]:
                names = "xmin", "ymin", "xmax", "ymax"
                left, top, right, bottom = (int(item.findtext(f"bndbox/{name}")) for name in names)
                is_in_box[top - 1 : bottom, left - 1 : right] = True  # VOC counts from 1.
        yield pixels, class_index, is_in_box


def measure_case(model, pixels, class_index, is_in_box, options, generator):
    """Return both score drops, both hits, and the CPU seconds of the map and of a prediction."""

    def score_masked_image(mask):
        mean_color = pixels.mean(axis=(0, 1)).astype(np.uint8)
        masked_pixels = np.where(mask[..., None], mean_color, pixels)
        return model.decision_function([masked_pixels])[0, class_index]

    start = time.process_time()
    score = model.decision_function([pixels])[0, class_index]
    middle = time.process_time()
    evidence = compute_evidence_map(model, pixels, class_index, **options)
    end = time.process_time()
    top_mask = np.zeros(evidence.shape, bool)
    top_mask.flat[np.argsort(-evidence, axis=None)[: evidence.size // 10]] = True
    random_mask = np.roll(top_mask, generator.integers(evidence.shape), axis=(0, 1))
    return (
        score - score_masked_image(top_mask),
        score - score_masked_image(random_mask),
        is_in_box.flat[evidence.argmax()],
        is_in_box[len(is_in_box) // 2, is_in_box.shape[1] // 2],
        end - middle,
        middle - start,
    )


def summarize_measurements(measurements):
    """Return the table's cells, from an array of shape (n_images, 6)."""
    image_count = len(measurements)
    resamples = np.random.default_rng(0).integers(image_count, size=(RESAMPLE_COUNT, image_count))
    means = np.vstack([measurements.mean(axis=0), measurements[resamples].mean(axis=1)])
    top_drop, random_drop, peak_hits, center_hits, map_seconds, prediction_seconds = means.T

    def format_interval(values, style):
        low, high = np.percentile(values[1:], [2.5, 97.5])
        return f"{values[0]:{style}} ({low:{style}} to {high:{style}})"

    return [
        *(format_interval(drop, ".3f") for drop in (top_drop, random_drop)),
        format_interval(top_drop - 2 * random_drop, ".3f"),
        *(format_interval(hits, ".0%") for hits in (peak_hits, center_hits)),
        format_interval(peak_hits - center_hits, "+.0%"),
        format_interval(map_seconds / prediction_seconds, ".2f"),
    ]


def iter_rows(arguments):
    cases = list(iter_cases(arguments))
    for preset_name in arguments.presets:
        model = load_or_fit_model(arguments, preset_name)
        with sc.config_context():
            disable_cache()
            compute_evidence_map(model, *cases[0][:2])  # No timing includes compilation.
            model.decision_function([cases[0][0]])
            for smoothing in arguments.smoothing:
                options = {} if smoothing is None else {"smoothing": smoothing}
                generator = np.random.default_rng(0)
                measurements = [measure_case(model, *case, options, generator) for case in cases]
                cells = summarize_measurements(np.array(measurements, float))
                yield preset_name, options.get("smoothing", "default"), *cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc_directory", type=Path)
    parser.add_argument("model_directory", type=Path)
    parser.add_argument("--presets", nargs="+", default=PRESET_NAMES)
    parser.add_argument("--split", choices=["test", "trainval"], default="test")
    parser.add_argument("--image-count", type=int, default=60)
    parser.add_argument("--smoothing", type=float, nargs="+", default=[None])
    arguments = parser.parse_args()
    arguments.model_directory.mkdir(parents=True, exist_ok=True)
    header = ["preset", "smoothing", "top drop", "random drop", "top - 2 × random"]
    header += ["peak in box", "center in box", "peak - center", "cost in predictions"]
    with threadpool_limits(1):
        print_table(header, iter_rows(arguments))


if __name__ == "__main__":
    main()
