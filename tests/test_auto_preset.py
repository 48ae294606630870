"""What make_auto_classifier adds to the behavior of every preset."""

import numpy as np
import pytest
from sklearn import config_context

from skcolor import MaskedImage
from skcolor.io import load_model, save_model
from skcolor.presets import make_auto_classifier, make_fisher_classifier


def test_auto_preset_starts_like_the_fisher_preset():
    auto, fisher = make_auto_classifier(n_jobs=2), make_fisher_classifier(n_jobs=2)
    assert repr(auto[:-2]) == repr(fisher[:-2])


def test_auto_preset_fits_two_gray_images_per_class(crops, tmp_path):
    images, y = [image[..., 1] for image in crops[0]], crops[1]
    train = [0, 1, 5, 6, 10, 11]
    model = make_auto_classifier().fit([images[index] for index in train], y[train])
    assert model.score(images[15:], y[15:]) > 0.9
    probabilities = model.predict_proba(images[15:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    save_model(tmp_path / "model.skcolor", model)
    loaded = load_model(tmp_path / "model.skcolor")
    np.testing.assert_array_equal(loaded.predict_proba(images[15:]), probabilities)
    assert loaded["features"].branch_weights_ == model["features"].branch_weights_


def test_auto_preset_routes_groups_with_masked_labels(crops):
    images, groups = crops[0][:15], np.arange(15) % 5
    y = np.eye(3, dtype=int)[crops[1][:15]]
    y[0, 0] = y[7, 2] = -1
    expected = make_auto_classifier().fit(images, y, features__groups=groups, ridge__groups=groups)
    with config_context(enable_metadata_routing=True):
        model = make_auto_classifier().fit(images, y, groups=groups)
    np.testing.assert_array_equal(model["ridge"].intercept_, expected["ridge"].intercept_)
    assert model.score(images, y) == 1


def test_thorough_auto_preset_adds_a_channel(crops):
    images, y = crops
    model = make_auto_classifier(thorough=True).fit(images[:15:2], y[:15:2])
    assert "opponent" in model["features"].branch_weights_
    assert model.score(images[15:], y[15:]) > 0.9


@pytest.mark.filterwarnings("ignore:FisherVector reduced")
def test_auto_preset_is_independent_of_pixels_outside_the_mask(crops):
    mask = np.hypot(*np.mgrid[-32:32, -32:32]) < 24
    scores = []
    for outside_value in (0, 255):
        X = [
            MaskedImage(np.where(mask[..., None], image, np.uint8(outside_value)), mask)
            for image in crops[0][:10]
        ]
        model = make_auto_classifier().set_params(features__max_fit_samples=4)
        scores.append(model.fit(X, crops[1][:10]).decision_function(X))
    np.testing.assert_array_equal(*scores)
