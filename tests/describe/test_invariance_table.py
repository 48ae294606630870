"""Verify the feature counts and invariances in the descriptor table of docs/stages.md."""

import re
from pathlib import Path

import numpy as np
import pytest

import skcolor
from tests.helpers import transform_sample

STAGES_PAGE = (Path(__file__).parents[2] / "docs" / "stages.md").read_text("utf-8")
TABLE_ROWS = re.findall(
    r"^\| `(\w+)\((.*)\)` \| (\d+) \| (yes|no) \| (yes|no) \| (yes|no) \|",
    STAGES_PAGE,
    re.MULTILINE,
)
PHOTOMETRIC_TRANSFORMS = [
    lambda rgb: 0.6 * rgb,  # Intensity scale.
    lambda rgb: rgb + 0.25,  # Intensity shift.
    lambda rgb: rgb * [1.3, 0.9, 0.5],  # Color change.
]


def test_invariance_table_row_count():
    assert len(TABLE_ROWS) == 17


@pytest.mark.parametrize("row", TABLE_ROWS, ids=lambda row: row[0] + row[1])
def test_descriptor_matches_invariance_table(photo, row):
    class_name, argument, feature_count, *invariance_cells = row
    arguments = [argument.strip('"')] if argument else []
    describer = getattr(skcolor, class_name)(*arguments)
    image = 0.05 + photo / 400 + np.random.default_rng(0).random(photo.shape) / 100
    xy = transform_sample(skcolor.DenseSampler(20, 3), image).xy
    values = transform_sample(describer, skcolor.Keypoints(image, xy, 3)).values
    assert values.shape[1] == int(feature_count)
    for transform_image, cell in zip(PHOTOMETRIC_TRANSFORMS, invariance_cells):
        keypoints = skcolor.Keypoints(transform_image(image), xy, 3)
        max_difference = np.abs(transform_sample(describer, keypoints).values - values).max()
        assert max_difference < 1e-3 if cell == "yes" else max_difference > 1e-2
