"""Rebuild the VOC2007 tables and figures. Finished runs are reused, and interrupted runs resume.

python benchmarks/voc.py VOC_DIRECTORY WORK_DIRECTORY {full,fifth} [SYSTEM ...]
"""

import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import voc_channels
import voc_runs
from common import load_voc_split, print_table

from skcolor.metrics import voc_average_precision


def load_or_run_system(voc_directory, work_directory, system_name, subset):
    """Return the saved scores and cost of a system, after running it if there are none."""
    result_path = voc_runs.get_result_path(work_directory, system_name, subset)
    if not result_path.exists():
        # Peak memory is per process, so each system runs in a new one.
        arguments = voc_directory, work_directory, system_name, subset
        subprocess.run([sys.executable, voc_runs.__file__, *arguments], check=True)
    return np.load(result_path)


def main(voc_directory, work_directory, subset, *system_names):
    system_names = system_names or list(voc_runs.SYSTEMS)
    Path(work_directory).mkdir(exist_ok=True)
    _, test_labels = load_voc_split(voc_directory, "test", voc_runs.SUBSET_STRIDES[subset])
    figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    rows = []
    for system_name in system_names:
        result = load_or_run_system(voc_directory, work_directory, system_name, subset)
        mean_precision = voc_average_precision(test_labels, result["scores"])
        cpu_minutes, wall_minutes = result["cpu"] / 60, result["wall"] / 60
        cost_cells = [f"{value:.1f}" for value in (cpu_minutes, wall_minutes, result["peak"])]
        rows.append([system_name, mean_precision, *cost_cells])
        ax.scatter(cpu_minutes, mean_precision, color="C0")
        ax.annotate(system_name, (cpu_minutes, mean_precision), (5, 4), textcoords="offset points")
    print_table(["system", "mAP", "CPU minutes", "wall minutes", "peak GB"], rows)
    ax.set(xlabel="CPU minutes, from files to scores", ylabel="mAP", title=f"VOC2007, {subset}")
    ax.margins(0.2)
    ax.set_xlim(left=0)
    figure.savefig(Path(work_directory, f"cost-{subset}.png"))
    if "color-emd" in system_names:
        voc_channels.main(voc_directory, work_directory, subset)


if __name__ == "__main__":
    main(*sys.argv[1:])
