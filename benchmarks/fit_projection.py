"""Compute skcolor/encode/color_sift_projection.npy, from unlabeled Caltech-101 photographs.

python benchmarks/fit_projection.py DATA_DIRECTORY OUTPUT_FILE
"""

import sys

import numpy as np
from domain_data import load_domain
from sklearn.pipeline import make_pipeline

import skcolor as sc

AXIS_COUNT = 128
IMAGE_STRIDE = 8
VARIANCE_EXPONENT = -0.25  # -0.5 would whiten fully, which amplifies noise.


def main(data_directory, output_file):
    images = load_domain(data_directory, "caltech101", "tuning").images[::IMAGE_STRIDE]
    clusterer = sc.SignatureClusterer(project=False, n_jobs=-1)
    signatures = make_pipeline(sc.HarrisLaplace(), sc.OpponentSIFT(), clusterer).transform(images)
    centers = np.vstack([signature.centers for signature in signatures])
    variances, axes = np.linalg.eigh(np.cov(centers.T))
    variances, axes = variances[::-1][:AXIS_COUNT], axes.T[::-1][:AXIS_COUNT]
    factors = (variances / variances.mean()) ** VARIANCE_EXPONENT
    np.save(output_file, (factors[:, None] * axes).astype(np.float16))


if __name__ == "__main__":
    main(*sys.argv[1:])
