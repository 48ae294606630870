"""SecondOrderPooling, against its formula."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

import skcolor as sc


@pytest.mark.parametrize("power", [0.25, 1.0])
@pytest.mark.parametrize(("count", "n_features"), [(50, 3), (5000, 40)])
def test_dot_products_match_formula(count, n_features, power):
    generator = np.random.default_rng(0)
    sets = [
        generator.random((count, n_features)) * generator.uniform(0.2, 1, n_features)
        for _ in range(3)
    ]
    rows = sc.SecondOrderPooling(power).fit_transform(list(map(sc.Descriptors, sets)))
    constant = np.full(count, 0.3 * np.sqrt(np.vstack(sets).var(axis=0).sum()))
    matrices = []
    for values in sets:
        features = np.column_stack([values, constant])
        matrix = fractional_matrix_power(features.T @ features / count, power).ravel()
        matrices.append(matrix / np.linalg.norm(matrix))
    np.testing.assert_allclose(rows @ rows.T, np.inner(matrices, matrices), atol=2e-3)


def test_image_without_descriptors_gives_zeros():
    encoder = sc.SecondOrderPooling().fit([sc.Descriptors(np.eye(4))])
    assert encoder.transform([sc.Descriptors(np.empty((0, 4)))]).tolist() == [[0] * 15]
