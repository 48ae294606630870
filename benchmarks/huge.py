"""Measure the time and peak memory of pipelines on one 50-megapixel file, each in a new process.

python benchmarks/huge.py VOC_DIRECTORY [STAGE+STAGE ...]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common import (
    disable_cache,
    load_voc_split,
    measure_cost,
    print_table,
    transform_eagerly,
    write_mosaic,
)
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor.cli._choices import DESCRIPTORS, DETECTORS

MEGAPIXELS = 50
DEFAULT_PIPELINE_NAMES = [
    *DETECTORS,
    *(f"HarrisLaplace+{name}" for name in DESCRIPTORS),
    "SimilarityMeasureSegmenter+RegionStructure",
]


def measure_pipeline(pipeline_name, image_path):
    """Return the table row of `pipeline_name`, which is class names joined by "+"."""
    disable_cache()  # A spawned process does not inherit the settings.
    stages = [getattr(sc, class_name)() for class_name in pipeline_name.split("+")]
    with measure_cost() as cost:
        transform_eagerly(make_pipeline(*stages), [image_path])
    return [pipeline_name, f"{cost['cpu']:.1f}", f"{cost['peak']:.1f}"]


def main(voc_directory, *pipeline_names):
    image_paths, _ = load_voc_split(voc_directory, "test")
    with (
        tempfile.TemporaryDirectory() as work_directory,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        mosaic_path = pool.submit(write_mosaic, image_paths, work_directory, MEGAPIXELS).result()
        rows = (
            pool.submit(measure_pipeline, pipeline_name, mosaic_path).result()
            for pipeline_name in pipeline_names or DEFAULT_PIPELINE_NAMES
        )
        print_table(["stages", "CPU seconds", "peak GB"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
