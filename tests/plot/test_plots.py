import matplotlib.pyplot as plt
import numpy as np
import pytest

import skcolor as sc
from skcolor import plot


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")


def test_plot_keypoints_uses_working_image_coordinates(photo, ax):
    keypoints = sc.Keypoints(
        sc.WorkingImage(photo, 80 * 64), [[30, 20]], 2, angle=[np.pi / 2], shape=[np.diag([2, 0.5])]
    )
    assert plot.plot_keypoints(keypoints, ax=ax, color="red") is ax
    assert ax.images[0].get_array().shape == (64, 80, 3)
    (outline,) = ax.collections[0].get_segments()
    np.testing.assert_allclose(
        [*outline[:2], outline.min(axis=0), outline.max(axis=0)],
        [(30, 20), (30, 17), (18, 17), (42, 23)],
        atol=1e-5,
    )
    assert not plot.plot_keypoints(keypoints.select([])).collections[0].get_segments()


def test_plot_segments_uses_one_color_per_region(ax):
    plot.plot_segments(sc.Segmentation(np.zeros((1, 3)), [[0, 1, 0]]), ax=ax)
    left_color, middle_color, right_color = ax.images[1].get_array()[0].tolist()
    assert left_color == right_color != middle_color


def test_plot_boosted_image_emphasizes_chroma(photo, ax):
    boosted = plot.plot_boosted_image(photo, ax=ax).images[0].get_array()
    assert boosted.std(axis=2).mean() > 3 * boosted.mean(axis=2).std()


def test_plot_signature_column_count_and_emd_flow_title(photo, ax):
    first, second = sc.SIFT().transform(sc.HarrisLaplace().transform([photo, photo[20:]]))
    assert len(plot.plot_signature(first, n_clusters=5, ax=ax).texts) == 5
    distance = sc.pairwise_emd(sc.SignatureClusterer().transform([first, second]))[0, 1]
    assert plot.plot_emd_flow(first, second).get_title() == f"EMD = {distance:.3g}"


def test_plot_kernel_sorts_by_class_and_disables_mathtext(ax):
    y = np.array(["b", r"$\a$", "b", r"$\a$"])
    plot.plot_kernel(1.0 * (y[:, None] == y), y, ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array(), np.kron(np.eye(2), np.ones((2, 2))))


def test_plot_average_precision_bar_heights(ax):
    plot.plot_average_precision(np.eye(2), {r"$\a$": [[1, 1], [0, 0]]}, ["x", r"$\b$"], ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [1, 0.5]


@pytest.mark.parametrize(
    ("y_true", "options", "expected_names"),
    [
        (["dog", "cat", "cow"], {}, ["cat", "cow", "dog"]),
        ([10, 2, 5], {}, ["2", "5", "10"]),
        ([10, 2, 5], {"target_names": ["x", "y", "z"]}, ["x", "y", "z"]),
        (np.eye(3)[[2, 0, 1]], {}, ["0", "1", "2"]),
    ],
)
def test_plot_average_precision_class_names(ax, y_true, options, expected_names):
    scores = np.array([[0, 2, 1], [1, 0, 0], [0, 1, 0]])
    plot.plot_average_precision(y_true, {"a": scores, "b": -scores}, ax=ax, **options)
    assert [text.get_text() for text in ax.get_xticklabels()] == expected_names
    expected_heights = [1, 1 / 2, 1, 1 / 3, 1 / 2, 1 / 3]
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], expected_heights)


def test_plot_average_precision_absent_class(ax):
    plot.plot_average_precision(["c", "a"], np.eye(3)[[2, 0]], labels=["a", "b", "c"], ax=ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == ["a", "b", "c"]
    np.testing.assert_array_equal([bar.get_height() for bar in ax.patches], [1, np.nan, 1])


@pytest.mark.parametrize(
    ("y_true", "y_score", "target_names", "message"),
    [
        (["a", "c", "c"], np.eye(3), None, "absent from y_true, pass labels="),
        (["a", None, "c"], np.eye(3), None, "missing label.*index 1"),
        (["a", "b", "c"], np.eye(3), ["x"], "target_names has 1 names"),
        ([0, 1], {"a": [0, 1], "b": np.eye(2)}, None, "different numbers of columns"),
        ([0, 1], {}, None, "empty dict"),
    ],
)
def test_plot_average_precision_invalid_input(y_true, y_score, target_names, message):
    figure_numbers = plt.get_fignums()
    with pytest.raises(ValueError, match=message):
        plot.plot_average_precision(y_true, y_score, target_names)
    assert plt.get_fignums() == figure_numbers


def test_plot_ranking_captions(crops, ax):
    plot.plot_ranking(crops[0][:4], [3, 1, 4, 2], [1, 0, 0, 1], n_images=1, ax=ax)
    assert [text.get_text() for text in ax.texts[:2]] == ["4.00\nabsent", "1.00\nabsent"]


def test_plot_fired_regions_draws_segments_and_keypoints(crops, ax):
    union = sc.DescriptorUnion([("a", sc.PerImage(sc.TextureMoments())), ("b", sc.ColorMoments())])
    images, y = crops
    for region_stage in sc.MeanShiftSegmenter(), sc.DenseSampler():
        descriptors = union.transform(region_stage.transform(images))
        classifier = sc.RegionBoostClassifier(5).fit(descriptors, y)
        result_ax = plot.plot_fired_regions(classifier, descriptors[0], label=0)
        has_overlay = [image.get_array()[..., 3].any() for image in result_ax.images[1:]]
        outline_counts = [len(lines.get_segments()) for lines in result_ax.collections]
        assert any(has_overlay + outline_counts)
    with pytest.raises(ValueError, match="not for 7"):
        plot.plot_fired_regions(classifier, descriptors[0], label=7, ax=ax)


def test_plot_fired_regions_names_the_class_and_limits_regions(crops, ax):
    descriptors = sc.ColorMoments().transform(sc.DenseSampler().transform(crops[0]))
    classifier = sc.RegionBoostClassifier(20, subsample=0.1).fit(descriptors, crops[1])
    options = {"label": 1, "target_names": ["a", r"$\b$", "c"], "max_regions": 2}
    plot.plot_fired_regions(classifier, descriptors[5], ax=ax, **options)
    assert ax.get_title().startswith("Votes for $\\b$\n2 of ")
    assert len(ax.collections[0].get_segments()) == 2


def test_plot_average_precision_legend_is_outside_the_axes(ax):
    plot.plot_average_precision(np.eye(2), {"a": np.eye(2), "b": np.eye(2)}, ax=ax)
    ax.figure.canvas.draw()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_plot_evidence_map_colors_and_coordinates(ax):
    plot.plot_evidence_map(np.zeros((1, 3)), [[2, 0, -1]], class_label=r"$\a$", ax=ax)
    positive, zero, negative = ax.images[1].get_array()[0].tolist()
    assert (positive, zero[3], negative) == ([1, 0, 0, 0.75], 0, [0, 0, 1, 0.375])
    assert ax.get_title() == r"Evidence for $\a$"
    large_ax = plot.plot_evidence_map(np.zeros((30, 3000)), np.zeros((30, 3000)))
    assert large_ax.get_xlim() == (-0.5, 2999.5)
    with pytest.raises(ValueError, match=r"shape \(1, 3\), got \(3, 1\)"):
        plot.plot_evidence_map(np.zeros((1, 3)), np.zeros((3, 1)))
    with pytest.raises(ValueError, match="must be finite"):
        plot.plot_evidence_map(np.zeros((1, 1)), [[np.nan]])
