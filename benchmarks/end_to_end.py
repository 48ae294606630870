"""Time the presets from files to scores, and the first demo, each in a new process.

python benchmarks/end_to_end.py versions VOC_DIRECTORY STRIDE CHECKOUT [PRESET ...]
python benchmarks/end_to_end.py cores VOC_DIRECTORY STRIDE [PRESET ...]
python benchmarks/end_to_end.py demo CHECKOUT

CHECKOUT holds another version of the project, such as 0.1.0. A STRIDE of 5 gives the VOC fifth. A
PRESET is a name such as color_emd. It runs on Linux only, where a process can be pinned to cores.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_table

PROJECT_DIRECTORY = Path(__file__).parents[1]
# It uses only names that 0.1.0 has. No image is seen twice, so no cache has a hit.
TIMING_SCRIPT = """
import sys, time
from skcolor import presets
from skcolor.datasets import load_voc2007
from skcolor.metrics import voc_average_precision

voc_directory, stride, name = sys.argv[1], int(sys.argv[2]), sys.argv[3]
train, test = load_voc2007(voc_directory, "trainval"), load_voc2007(voc_directory, "test")
make_preset = getattr(presets, f"make_{name}_classifier")
make_preset().fit(train.images[1:5], [0, 1, 0, 1]).predict(test.images[1:2])  # Compile first.
start = time.perf_counter()
model = make_preset(n_jobs=-1).fit(train.images[::stride], train.masked_target[::stride])
scores = model.decision_function(test.images[::stride])
seconds = time.perf_counter() - start
print(seconds, voc_average_precision(test.masked_target[::stride], scores))
"""


def run_python(arguments, checkout, core_count=1, **variables):
    """Run Python on the package in `checkout`, pinned to `core_count` cores. Return its output."""
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    return subprocess.check_output(
        [sys.executable, "-W", "ignore", *arguments],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": os.path.abspath(checkout)} | variables,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        text=True,
    )


def time_preset(voc_directory, stride, name, checkout=PROJECT_DIRECTORY, core_count=1):
    """Return the wall seconds and the mAP."""
    arguments = ["-c", TIMING_SCRIPT, os.path.abspath(voc_directory), stride, name]
    return [float(value) for value in run_python(arguments, checkout, core_count).split()]


def compare_versions(voc_directory, stride, checkout, *names):
    def compute_row(name):
        other_seconds, other_precision = time_preset(voc_directory, stride, name, checkout)
        seconds, precision = time_preset(voc_directory, stride, name)
        return name, other_seconds, seconds, other_seconds / seconds, other_precision, precision

    header = ["preset", "other seconds", "seconds", "speedup", "other mAP", "mAP"]
    print_table(header, map(compute_row, names or ["color_emd", "fisher"]))


def compare_cores(voc_directory, stride, *names):
    def compute_row(name):
        seconds = [
            time_preset(voc_directory, stride, name, core_count=count)[0] for count in (1, 2)
        ]
        return name, *seconds, seconds[0] / seconds[1]

    names = names or ["auto", "color_emd", "fisher", "pretrained", "region_boost"]
    print_table(["preset", "seconds, one core", "two cores", "speedup"], map(compute_row, names))


def time_demo(checkout, code_directory):
    start = time.perf_counter()
    run_python(["-m", "skcolor", "demo"], checkout, NUMBA_CACHE_DIR=code_directory)
    return time.perf_counter() - start


def compare_demo(checkout):
    def compute_row(name, directory):
        with tempfile.TemporaryDirectory() as code_directory:
            return name, time_demo(directory, code_directory), time_demo(directory, code_directory)

    rows = map(compute_row, ["other", "this"], [checkout, PROJECT_DIRECTORY])
    print_table(["version", "seconds, first run", "second run"], rows)


if __name__ == "__main__":
    comparisons = {"versions": compare_versions, "cores": compare_cores, "demo": compare_demo}
    comparisons[sys.argv[1]](*sys.argv[2:])
