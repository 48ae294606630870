import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor import workflows
from skcolor.inspection import compute_evidence_map
from skcolor.workflows._previews import make_preview


def test_worst_mistakes_have_evidence_from_their_own_fold(crops, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    images, labels = np.array(crops[0]), np.random.default_rng(0).permutation(crops[1])
    stages = sc.DenseSampler(8), sc.ColorMoments(), sc.FisherVector(2, pca=4)
    model, folds = (
        make_pipeline(*stages, sc.OneVsRestSVC(kernel="linear")),
        workflows.make_folds(labels),
    )
    evaluation = workflows.evaluate_classifier(model, images, labels, folds, n_evidence_maps=4)
    margins = evaluation.scores.max(axis=1) - evaluation.scores[range(30), evaluation.labels]
    assert list(evaluation.evidence_maps) == np.argsort(-margins)[:4].tolist()
    for row, evidence_map in evaluation.evidence_maps.items():
        train, _ = folds[evaluation.fold_indices[row]]
        model.fit(images[train], labels[train])
        expected = compute_evidence_map(
            model, evaluation.images[row], evaluation.predicted_labels[row]
        )
        np.testing.assert_array_equal(evidence_map, expected)
    workflows.write_report(tmp_path / "a.html", {"fisher": evaluation})
    assert (tmp_path / "a.html").read_text("utf-8").count('alt="evidence for') == 4


def test_preview_shows_evidence_and_region_in_image_coordinates():
    image, evidence_map = np.full((300, 600), 200, np.uint8), np.zeros((30, 60))
    evidence_map[:15, :15], evidence_map[15:, :15] = 1, -1
    pixels = np.asarray(make_preview(sc.MaskedImage(image, box=(0, 0, 300, 300)), evidence_map))
    assert pixels.shape == (120, 240, 3)
    assert (pixels[20, 20].argmax(), pixels[100, 20].argmax()) == (0, 2)
    assert pixels[60, 200].max() < 100 < pixels[60, 90].min()
    mask = np.tri(300, 600, dtype=bool)
    pixels = np.asarray(make_preview(sc.MaskedImage(image, mask, box=(50, 0, 300, 300))))
    assert pixels[[100, 100, 10], [5, 50, 50], 0].tolist() == [60, 200, 60]


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("uint16", 16, 0), ("int16", 8, -1000), ("float32", 0.2, 270)]
)
def test_preview_of_a_deep_image_has_full_contrast(photo, dtype, gain, offset):
    preview = make_preview((photo[..., 0].astype(float) * gain + offset).astype(dtype))
    np.testing.assert_allclose(np.asarray(preview)[..., 0], photo[..., 0], atol=12)
