"""Feature files, model files, descriptor files of other programs, and OpenCV's keypoints."""

from skcolor.io._descriptor_files import FORMATS, read_descriptors, write_descriptors
from skcolor.io._features import load_features, save_features
from skcolor.io._identification import is_descriptor_file, is_model_file
from skcolor.io._models import load_model, save_model
from skcolor.io._opencv import from_opencv, to_opencv

__all__ = [
    "FORMATS",
    "from_opencv",
    "is_descriptor_file",
    "is_model_file",
    "load_features",
    "load_model",
    "read_descriptors",
    "save_features",
    "save_model",
    "to_opencv",
    "write_descriptors",
]
