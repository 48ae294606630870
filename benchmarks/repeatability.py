"""Compare the detectors' repeatability with OpenCV's, at OpenCV's keypoint count in each image.

python benchmarks/repeatability.py OXFORD_DIRECTORY
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from common import print_table

import skcolor as sc
from skcolor.io import from_opencv
from skcolor.metrics import repeatability

# The name of each sequence, and the number of the view that is compared with view 1.
IMAGE_PAIRS = [("boat", 2), ("boat", 4), ("graf", 2), ("graf", 4), ("leuven", 4)]
COLUMNS = [
    "OpenCV Harris-Laplace",
    "`HarrisLaplace`",
    "`HarrisAffine`",
    "OpenCV DoG",
    "`DifferenceOfGaussians`",
]


def detect_with_opencv(opencv_detector, image):
    """Return unique keypoints. OpenCV's SIFT repeats a keypoint for each of its orientations."""
    keypoints = from_opencv(opencv_detector.detect(image), image)
    circles = np.column_stack([keypoints.xy, keypoints.scale])
    _, unique_indices = np.unique(circles, axis=0, return_index=True)
    return keypoints.select(unique_indices)


def detect_strongest(detector, image, keypoint_count):
    keypoints = detector.transform([image])[0].select(slice(keypoint_count))
    assert len(keypoints) == keypoint_count
    return keypoints


def iter_keypoint_pairs(images):
    """Yield the keypoints of both `images` for each of COLUMNS."""
    harris_laplace = cv2.xfeatures2d.HarrisLaplaceFeatureDetector_create()
    for opencv_detector, detectors in (
        (harris_laplace, [sc.HarrisLaplace(), sc.HarrisAffine()]),
        (cv2.SIFT_create(), [sc.DifferenceOfGaussians(threshold=0.003)]),
    ):
        reference_pair = [detect_with_opencv(opencv_detector, image) for image in images]
        yield reference_pair
        for detector in detectors:
            yield [
                detect_strongest(detector, image, len(reference))
                for image, reference in zip(images, reference_pair)
            ]


def main(oxford_directory):
    rows = []
    for sequence_name, view_number in IMAGE_PAIRS:
        sequence_directory = Path(oxford_directory, sequence_name)
        images = [
            cv2.imread(str(sequence_directory / f"img{number}.png"), cv2.IMREAD_GRAYSCALE)
            for number in (1, view_number)
        ]
        homography = np.loadtxt(sequence_directory / f"H1to{view_number}p")
        scores = [repeatability(*pair, homography) for pair in iter_keypoint_pairs(images)]
        rows.append([f"{sequence_name} 1→{view_number}", *scores])
    print_table(["", *COLUMNS], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
