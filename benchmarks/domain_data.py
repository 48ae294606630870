"""Few-label splits of four domains, with disjoint images for tuning and for reporting.

DATA_DIRECTORY holds ucmerced, kth_tips_gray, breakhis400 and caltech101, each with one directory
per class.
"""

import re
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from skcolor.datasets import load_image_folder

# The training images per class, and the maximum test images per class.
SPLIT_SIZES = {
    "ucmerced": (20, 30),
    "kth_tips_gray": (15, 25),
    "breakhis400": (100, 150),
    "caltech101": (10, 8),
}


def get_patient_ids(paths):
    return np.array([re.sub(r"\D", "", Path(path).name.split("-")[2]) for path in paths])


def load_domain(data_directory, name, part):
    """Return every second image of each class, or for BreakHis every second patient.

    `part` is "tuning" or "report". `groups` holds the patients, or None.
    """
    data = load_image_folder(Path(data_directory, name))
    groups = get_patient_ids(data.images) if name == "breakhis400" else None
    units = np.arange(len(data.images)) if groups is None else groups
    is_selected = np.zeros(len(units), bool)
    for label in np.unique(data.target):
        class_units = np.unique(units[data.target == label])
        is_selected |= np.isin(units, class_units[("tuning", "report").index(part) :: 2])
    return Bunch(
        name=name,
        images=data.images[is_selected],
        target=data.target[is_selected],
        groups=None if groups is None else groups[is_selected],
    )


def make_split(domain, seed):
    """Return training and test indices. No patient is on both sides."""
    generator, train, test = np.random.default_rng(seed), [], []
    train_size, test_size = SPLIT_SIZES[domain.name]
    for label in np.unique(domain.target):
        indices = generator.permutation(np.flatnonzero(domain.target == label))
        if domain.groups is None:
            train_pool, test_pool = indices[:train_size], indices[train_size:]
        else:
            patients = generator.permutation(np.unique(domain.groups[indices]))
            is_training = np.isin(domain.groups[indices], patients[: 2 * len(patients) // 3])
            train_pool, test_pool = indices[is_training], indices[~is_training]
        train += train_pool[:train_size].tolist()
        test += test_pool[:test_size].tolist()
    return np.array(train), np.array(test)
