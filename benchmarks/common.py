"""Data loading, measurement and output functions that the benchmarks share."""

import itertools
import math
import resource
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit

import skcolor as sc
from skcolor.datasets import load_voc2007
from skcolor.metrics import roc_equal_error_rate

PERSON_COLUMN = 14  # The index of "person" among the VOC2007 classes.
LARGE_CACHE_BYTES = 2 << 30  # It holds the pooled network output of a whole data set.
_TILE_WIDTH, _TILE_HEIGHT = 500, 375  # The most common size of a VOC2007 image.


def load_voc_split(voc_directory, split, stride=1):
    """Return every `stride`-th image path of `split`, and its labels with -1 for "difficult"."""
    dataset = load_voc2007(voc_directory, split)
    return dataset.images[::stride], dataset.masked_target[::stride]


def write_thumbnails(image_paths, output_directory):
    """Write a 32×32 copy of each image, and return the paths of the copies."""
    thumbnail_paths = [Path(output_directory, f"{index}.png") for index in range(len(image_paths))]
    for image_path, thumbnail_path in zip(image_paths, thumbnail_paths):
        Image.open(image_path).resize((32, 32)).save(thumbnail_path)
    return thumbnail_paths


def write_mosaic(image_paths, output_directory, megapixels):
    """Tile the images into one JPEG with the same detail per pixel, and return its path."""
    pixel_count = megapixels * 1e6
    tiles_per_side = math.ceil((pixel_count / (_TILE_WIDTH * _TILE_HEIGHT)) ** 0.5)
    mosaic = Image.new("RGB", (_TILE_WIDTH * tiles_per_side, _TILE_HEIGHT * tiles_per_side))
    for image_path, (column, row) in zip(image_paths, np.ndindex(tiles_per_side, tiles_per_side)):
        tile = Image.open(image_path).resize((_TILE_WIDTH, _TILE_HEIGHT))
        mosaic.paste(tile, (_TILE_WIDTH * column, _TILE_HEIGHT * row))
    crop_fraction = (pixel_count / mosaic.width / mosaic.height) ** 0.5
    crop_box = 0, 0, int(mosaic.width * crop_fraction), int(mosaic.height * crop_fraction)
    mosaic_path = Path(output_directory, "large.jpg")
    mosaic.crop(crop_box).save(mosaic_path, quality=90)
    return mosaic_path


def disable_cache():
    """Disable this process's caches, so that no timing measures a hit. `memory=` still applies."""
    sc.set_config(cache_max_bytes=0, cache_directory=None)


def transform_eagerly(transformer, X):
    """Return evaluated records. A plain `transform` defers most of a large batch."""
    return sc.PerImage(transformer).transform(X)


def render_plot(plot_function, *arguments):
    """Call `plot_function` on new axes, and lay out the figure."""
    figure = Figure()
    plot_function(*arguments, ax=figure.add_subplot())
    figure.draw_without_rendering()


@contextmanager
def measure_cost():
    """Yield a dict that is filled on exit.

    "wall" and "cpu" are the block's seconds, and "peak" is the process's peak memory in GB.
    """
    cost = {}
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield cost
    cost["wall"] = time.perf_counter() - wall_start
    cost["cpu"] = time.process_time() - cpu_start
    cost["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def print_table(header, rows):
    """Print a Markdown table, one row at a time as the iterable `rows` yields it."""
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("|", " | ".join(cells), "|", flush=True)
    print(flush=True)


def score_random_splits(classifier, positives, negatives, train_count_per_class, n_splits=5):
    """Return percentages of shape (n_splits, 3): the error, the equal-error point and the AUC."""
    X = np.concatenate([positives, negatives])
    y = np.repeat([1, 0], [len(positives), len(negatives)])
    train_size = 2 * train_count_per_class
    splitter = StratifiedShuffleSplit(
        n_splits, train_size=train_size, test_size=len(y) - train_size, random_state=0
    )
    split_metrics = []
    for train_indices, test_indices in splitter.split(X, y):
        classifier.fit(X[train_indices], y[train_indices])
        y_true, y_score = y[test_indices], classifier.decision_function(X[test_indices])
        error_rate = np.mean((y_score > 0) != y_true)
        equal_error_point = 1 - roc_equal_error_rate(y_true, y_score)
        split_metrics.append([error_rate, equal_error_point, roc_auc_score(y_true, y_score)])
    return 100 * np.array(split_metrics)
