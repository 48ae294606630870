"""The steps with which every preset starts."""

from typing import Any

import skcolor


def make_input_steps(n_jobs: int | None) -> list[tuple[str, Any]]:
    return [("shrink", skcolor.Shrink()), ("rescale", skcolor.RescaleIntensity(n_jobs=n_jobs))]
