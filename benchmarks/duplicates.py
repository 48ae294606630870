"""Recall, false merges and CPU time of find_duplicates, on real images and edited copies of them.

DATA_DIRECTORY holds VOC2007, kth_tips_gray, breakhis400 and ucmerced. The thresholds were chosen
with --part tuning, which shares no image with the default part.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from common import measure_cost, print_table
from domain_data import load_domain
from PIL import Image, ImageEnhance

from skcolor import read_image
from skcolor.datasets import find_duplicates, list_images

DATASET_NAMES = ["VOC2007", "kth_tips_gray", "breakhis400", "ucmerced"]
EDITS = ["recompressed", "resized", "brightened", "cropped", "all four"]
MAX_COPY_COUNT = 1000


def list_originals(data_directory, name, part):
    """Return a part's paths. Neighboring views of one scene stay together, as hard negatives."""
    if name == "breakhis400":
        return list(load_domain(data_directory, name, part).images)
    if name == "VOC2007":
        paths = list_images(Path(data_directory, name, "JPEGImages"))
        return paths[:500] if part == "tuning" else paths[500:]
    paths = list_images(Path(data_directory, name))
    if name == "ucmerced":
        is_tuning = [int(Path(path).stem[-2:]) < 25 for path in paths]
    else:
        is_tuning = [int(re.search(r"scale_(\d)", path)[1]) % 3 == 2 for path in paths]
    return [path for path, flag in zip(paths, is_tuning) if flag == (part == "tuning")]


def write_copy(path, edit, output_stem, rng):
    """Write an edited copy. It keeps the original's format unless it is recompressed."""
    image = Image.open(path)
    if edit in ("cropped", "all four"):
        left, top, right, bottom = rng.uniform(0, 0.1 if edit == "cropped" else 0.05, 4)
        box = np.array([left, top, 1 - right, 1 - bottom]) * (image.size * 2)
        image = image.crop(tuple(box.round()))
    if edit in ("resized", "all four"):
        size = np.array(image.size) * rng.uniform(0.4, 1.2)
        image = image.resize(tuple(size.astype(int)))
    if edit in ("brightened", "all four"):
        image = ImageEnhance.Brightness(image).enhance(rng.uniform(1.1, 1.3))
    is_recompressed = edit in ("recompressed", "all four")
    output_path = output_stem.with_suffix(".jpg" if is_recompressed else Path(path).suffix)
    options = {"quality": int(rng.integers(30, 90))} if output_path.suffix == ".jpg" else {}
    image.save(output_path, compress_level=1, **options)
    return str(output_path)


def make_images(paths, image_count, output_directory):
    """Return originals, and one copy of each of the first of them."""
    rng = np.random.default_rng(0)
    original_count = min(len(paths), max(image_count // 2, image_count - MAX_COPY_COUNT))
    start_indices = rng.permutation(np.arange(0, len(paths), 25))
    ordered = [path for start in start_indices for path in paths[start : start + 25]]
    originals = ordered[:original_count]
    copies = [
        write_copy(path, EDITS[index % len(EDITS)], Path(output_directory, str(index)), rng)
        for index, path in enumerate(originals[: image_count - original_count])
    ]
    return originals, copies


def measure_dataset(originals, copies, show_merged):
    images = originals + copies
    find_duplicates([originals[0], copies[0]])  # Loads the compiled code.
    with measure_cost() as decoding_cost:
        for path in images:
            read_image(path)
    with measure_cost() as search_cost:
        groups = find_duplicates(images)
    original_groups, copy_groups = np.split(groups, [len(originals)])
    is_found = copy_groups == original_groups[: len(copies)]
    group_sizes = np.bincount(original_groups)
    for group in np.flatnonzero(group_sizes > 1) if show_merged else ():
        print("merged:", *np.array(originals)[original_groups == group])
    return [
        len(images),
        f"{is_found.mean():.1%}",
        *(f"{is_found[index :: len(EDITS)].mean():.0%}" for index in range(len(EDITS))),
        f"{np.mean(group_sizes[original_groups] > 1):.1%}",
        decoding_cost["cpu"],
        f"{search_cost['cpu'] / decoding_cost['cpu']:.2f}",
    ]


def iter_rows(arguments):
    for name in arguments.dataset or DATASET_NAMES:
        paths = list_originals(arguments.data_directory, name, arguments.part)
        with tempfile.TemporaryDirectory() as output_directory:
            originals, copies = make_images(paths, arguments.count, output_directory)
            yield [name, *measure_dataset(originals, copies, arguments.show_merged)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory")
    parser.add_argument("--dataset", action="append", choices=DATASET_NAMES)
    parser.add_argument("--part", choices=["tuning", "report"], default="report")
    parser.add_argument("--count", type=int, default=1000, help="originals and copies together")
    parser.add_argument("--show-merged", action="store_true", help="list the merged originals")
    header = [
        "data set",
        "images",
        "recall",
        *EDITS,
        "originals merged",
        "decoding s",
        "time ratio",
    ]
    print_table(header, iter_rows(parser.parse_args()))
