"""Attributing a fitted model's scores to the parts of an image."""

from skcolor.inspection._evidence import compute_evidence_map

__all__ = ["compute_evidence_map"]
