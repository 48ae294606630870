"""Regions of interest: `MaskedImage` and NumPy masked arrays."""

import io
import pickle

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage import data
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import skcolor as sc
from skcolor._evaluation import LazySamples
from skcolor.base import Stage
from skcolor.image import map_to_original_image, map_to_working_image, read_mask, read_original_size
from tests.helpers import assert_identical, make_noise_image, transform_sample


def find_bright_pixels(image):
    return image[..., 0] > image[..., 0].mean()


DETECTORS = [
    sc.HarrisLaplace(),
    sc.ColorHarrisLaplace(),
    sc.HarrisAffine(),
    sc.DifferenceOfGaussians(),
]
SEGMENTERS = [
    sc.SimilarityMeasureSegmenter(),
    sc.SimilarityMeasureSegmenter(merge="nearest"),
    sc.MeanShiftSegmenter(),
    sc.FunctionSegmenter(find_bright_pixels),
]
REGION_STAGES = [*DETECTORS, sc.DenseSampler(), *SEGMENTERS]
DESCRIBERS = [
    sc.SIFT(),
    sc.OpponentSIFT(),
    sc.HueSIFT(),
    sc.ColorGrid(),
    sc.ColorHistogram(),
    sc.ColorMoments(),
    sc.MomentInvariants(),
    sc.TextureMoments(),
    sc.RegionStructure(),
]
SEEDS = st.integers(0, 2**16)


def make_disk(shape, fraction=0.42):
    y, x = np.indices(shape[:2])
    return np.hypot(x - shape[1] / 2, y - shape[0] / 2) < fraction * min(shape[:2])


def make_random_mask(shape, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape[:2]), 9) > 0


def replace_outside(image, mask, seed=1):
    return np.where(mask[..., None], image, make_noise_image(*mask.shape, seed))


def save_png(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


def get_arrays(descriptors):
    regions = descriptors.regions
    if isinstance(regions, sc.Segmentation):
        return [descriptors.values, regions.labels]
    return [descriptors.values, regions.xy, regions.scale, regions.response, regions.shape]


def describe_image(image, *stages):
    return transform_sample(make_pipeline(*stages), image)


@pytest.mark.parametrize("stage", REGION_STAGES, ids=repr)
@settings(max_examples=6)
@given(seed=SEEDS, max_pixels=st.integers(1500, 25_000), describer=st.sampled_from(DESCRIBERS))
def test_results_are_independent_of_outside_pixels(photo, stage, seed, max_pixels, describer):
    mask = make_random_mask(photo.shape, seed)
    stages = sc.Shrink(max_pixels), stage, describer
    expected = describe_image(sc.MaskedImage(photo, mask), *stages)
    actual = describe_image(sc.MaskedImage(replace_outside(photo, mask, seed), mask), *stages)
    assert_identical(get_arrays(actual), get_arrays(expected))


@given(
    seed=SEEDS,
    max_pixels=st.integers(1, 4000),
    band_count=st.integers(1, 5),
    dtype=st.sampled_from(["uint8", "uint16", "int16", "float32", "float64"]),
    has_box=st.booleans(),
)
@pytest.mark.filterwarnings("ignore:An array of shape")
def test_pixels_and_range_are_independent_of_outside_pixels(
    seed, max_pixels, band_count, dtype, has_box
):
    rng = np.random.default_rng(seed)
    is_float = dtype.startswith("float")
    image = (rng.random((50, 60, band_count)) * (1 if is_float else 200)).astype(dtype)
    mask, box = rng.random((50, 60)) < 0.6, (7, 3, 41, 50) if has_box else None
    is_outside = ~mask
    if has_box:
        is_outside[:3] = is_outside[:, :7] = is_outside[:, 41:] = True
    changed_image = image.copy()
    changed_image[is_outside] = rng.choice([np.nan, 1e6]) if is_float else np.iinfo(dtype).max
    results = []
    for pixels in image, changed_image:
        sample = sc.MaskedImage(pixels, mask, box)
        pipeline = make_pipeline(sc.Shrink(max_pixels), sc.RescaleIntensity())
        (working_image,) = pipeline.fit_transform([sample])
        digests = LazySamples.from_input([sample], "test").hash_images()
        in_range = pipeline[-1].in_range_
        results.append([sc.read_image(working_image), sc.read_image(sample), in_range, digests])
    assert_identical(*results)


@pytest.mark.parametrize("suffix", ["png", "tiff", "bmp"])
def test_files_match_arrays(tmp_path, photo, suffix):
    mask = make_disk(photo.shape)
    image_path = save_png(tmp_path / f"image.{suffix}", replace_outside(photo, mask))
    mask_path = save_png(tmp_path / "mask.png", mask.astype(np.uint8))
    stages = sc.Shrink(9000), sc.HarrisLaplace(), sc.SIFT()
    actual = describe_image(sc.MaskedImage(image_path, mask_path), *stages)
    assert len(actual) > 0
    expected = describe_image(sc.MaskedImage(photo, mask), *stages)
    assert_identical(get_arrays(actual), get_arrays(expected))


def test_jpeg_is_upright_and_not_reduced_while_decoding(tmp_path, photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(photo).save(path := tmp_path / "image.jpg", exif=exif)
    pixels = sc.read_image(path)
    region = {"mask": make_disk(pixels.shape), "box": (9, 20, 120, 155)}
    actual, expected = sc.Shrink(500).transform(
        [sc.MaskedImage(path, **region), sc.MaskedImage(pixels, **region)]
    )
    assert_identical(sc.read_image(actual), sc.read_image(expected))


def test_outside_transparency_is_ignored(tmp_path, photo):
    mask = make_disk(photo.shape)
    path = save_png(tmp_path / "image.png", np.dstack([photo, mask * np.uint8(255)]))
    actual, expected = (sc.MaskedImage(image, mask) for image in (path, photo))
    assert_identical(sc.read_image(actual, as_float=True), sc.read_image(expected, as_float=True))


@given(left=st.integers(0, 90), top=st.integers(0, 60), max_pixels=st.integers(200, 6000))
@settings(max_examples=10)
def test_box_equals_crop(photo, left, top, max_pixels):
    stages = sc.Shrink(max_pixels), sc.HarrisLaplace(), sc.SIFT()
    actual = describe_image(sc.MaskedImage(photo, box=(left, top, left + 70, top + 68)), *stages)
    expected = describe_image(photo[top : top + 68, left : left + 70], *stages)
    assert_identical(get_arrays(actual), get_arrays(expected))


@pytest.mark.parametrize("stage", REGION_STAGES, ids=repr)
def test_full_mask_equals_no_mask(photo, stage):
    image = sc.MaskedImage(photo, np.ones(photo.shape[:2]))
    actual, expected = (describe_image(item, stage, sc.ColorMoments()) for item in (image, photo))
    assert_identical(get_arrays(actual), get_arrays(expected))


@pytest.mark.parametrize("detector", DETECTORS, ids=repr)
@settings(max_examples=10)
@given(seed=SEEDS, angle=st.floats(0, np.pi))
def test_mask_boundary_creates_no_keypoints(detector, seed, angle):
    y, x = np.indices((128, 128)) - 64
    mask = make_random_mask(x.shape, seed)
    ramp = 0.5 + (x * np.cos(angle) + y * np.sin(angle)) / 400
    for inside in np.full(x.shape, 0.8), ramp:
        assert len(transform_sample(detector, sc.MaskedImage(inside * mask, mask))) == 0


@pytest.mark.parametrize("angle", np.linspace(0, np.pi, 8, endpoint=False))
def test_edge_that_crosses_mask_boundary_creates_no_corners(angle):
    y, x = np.indices((160, 160)) - 80
    edge = 0.5 + 0.3 * np.tanh(x * np.cos(angle) + y * np.sin(angle))
    image = sc.MaskedImage(edge, make_disk(edge.shape))
    assert len(transform_sample(sc.HarrisLaplace(), image)) == 0


def test_max_points_counts_inside_keypoints(photo):
    image = sc.MaskedImage(photo, make_disk(photo.shape))
    assert len(transform_sample(sc.HarrisLaplace(max_points=10), image)) == 10


def test_masked_array_excludes_masked_keypoints():
    image = data.camera()[::4, ::4]
    is_excluded = np.zeros(image.shape, bool)
    is_excluded[:, 64:] = True
    (keypoints,) = sc.HarrisLaplace().transform([np.ma.array(image, mask=is_excluded)])
    assert keypoints.xy[:, 0].max() < 64


def test_mask_of_masked_array_is_not_silently_ignored(photo):
    is_masked = np.zeros(photo.shape, bool)
    is_masked[:, :64, 1] = True
    array = np.ma.array(photo, mask=is_masked)
    expected = transform_sample(sc.HarrisLaplace(), sc.MaskedImage(photo, ~is_masked[..., 1]))
    assert len(expected) > 0
    assert (expected.xy[:, 0] > 64).all()
    for X in [array], array[None], [(array, "label")], [sc.MaskedImage(array)]:
        assert_identical(sc.HarrisLaplace().transform(X)[0].xy, expected.xy)
    assert read_mask(transform_sample(sc.SelectBands([0, 2, 2]), array)) is None


@pytest.mark.parametrize("segmenter", SEGMENTERS, ids=repr)
def test_segments_cover_exactly_the_mask(photo, segmenter):
    mask = make_random_mask(photo.shape, 0)
    mask[:5, :5], mask[2, 2] = False, True
    descriptors = describe_image(sc.MaskedImage(photo, mask), segmenter, sc.TextureMoments())
    labels = descriptors.regions.labels
    assert_identical(labels >= 0, mask)
    centers = ndimage.center_of_mass(mask, labels, range(len(descriptors)))
    np.testing.assert_allclose(descriptors.regions.circles().xy, np.fliplr(centers), atol=1e-3)


@pytest.mark.parametrize("segmenter", SEGMENTERS[:3], ids=repr)
def test_segments_do_not_connect_through_outside(segmenter):
    mask = np.ones((30, 60), bool)
    mask[:, 20:40] = False
    assert len(transform_sample(segmenter, sc.MaskedImage(np.full(mask.shape, 0.5), mask))) == 2


@given(seed=SEEDS)
def test_pixel_statistics_use_inside_pixels(photo, seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(photo.shape[:2]) < 0.5
    keypoints = sc.Keypoints(sc.MaskedImage(photo, mask), rng.random((5, 2)) * (160, 128), 4.0)
    y, x = np.indices(mask.shape)
    actual = transform_sample(sc.ColorMoments(), keypoints).values
    for row, (center_x, center_y) in zip(actual, keypoints.xy.astype(float)):
        is_inside = mask & (np.hypot(x - center_x, y - center_y) <= 12)
        segmentation = sc.Segmentation(photo, is_inside - 1)
        expected = transform_sample(sc.ColorMoments(), segmentation).values[0]
        np.testing.assert_allclose(row, expected, atol=1e-5)
        assert np.isclose(row, photo[is_inside, 0].mean() / 255, atol=1e-5).any()


@pytest.mark.parametrize("stage", REGION_STAGES, ids=repr)
def test_empty_mask_gives_no_regions(photo, stage):
    images = [sc.MaskedImage(photo, np.zeros(photo.shape[:2])), photo]
    regions = make_pipeline(sc.Shrink(3000), stage).transform(images)
    for describer in DESCRIBERS:
        empty, other = describer.transform(regions)
        assert empty.values.shape == (0, other.values.shape[1])


@pytest.mark.parametrize(
    "preset",
    [
        sc.presets.make_color_emd_classifier(),
        sc.presets.make_fisher_classifier(),
        sc.presets.make_region_boost_classifier(20),
    ],
    ids=["emd", "fisher", "boost"],
)
@pytest.mark.filterwarnings("ignore:FisherVector reduced")
def test_preset_is_independent_of_outside_pixels(crops, preset):
    images, labels = crops[0][:10], crops[1][:10]
    masks = [np.zeros((64, 64), bool)] + [make_disk((64, 64), 0.5)] * 9
    scores = []
    for seed in 1, 2:
        X = [
            sc.MaskedImage(replace_outside(image, mask, seed), mask)
            for image, mask in zip(images, masks)
        ]
        model = clone(preset).set_params(shrink__max_pixels=3000)
        scores.append(model.fit(X, labels).decision_function(X))
    assert_identical(*scores)


class BrightestPixel(Stage):
    def transform_sample(self, sample):
        pixels = sc.read_image(sample).sum(axis=2)
        y, x = np.unravel_index(pixels.argmax(), pixels.shape)
        return sc.Keypoints(sample, [[x, y], [0, 0]], 1.0)


class Columns(Stage):
    def transform_sample(self, sample):
        height, width, _ = sc.read_image(sample).shape
        segmentation = sc.Segmentation(sample, np.tile(np.arange(width), (height, 1)))
        return sc.Descriptors(np.arange(width)[:, None], segmentation)


@pytest.mark.parametrize("first_step", ["passthrough", sc.Shrink()])
def test_custom_stage_is_restricted(first_step):
    pixels, mask = np.zeros((20, 20), np.uint8), np.zeros((20, 20), bool)
    pixels[1, 1], pixels[12, 11], mask[8:, 10:14] = 255, 100, True
    image = sc.MaskedImage(pixels, mask)
    (keypoints,) = make_pipeline(first_step, BrightestPixel()).transform([image])
    assert keypoints.xy.tolist() == [[11, 12]]
    (descriptors,) = make_pipeline(first_step, Columns()).transform([image])
    assert descriptors.values.ravel().tolist() == [10, 11, 12, 13]
    assert_identical(descriptors.regions.labels >= 0, mask)


def test_caches_distinguish_regions(tmp_path, photo, call_counts):
    mask = make_disk(photo.shape)
    image_path, mask_path = save_png(tmp_path / "a.png", photo), save_png(tmp_path / "b.png", mask)
    detector = sc.PerImage(sc.HarrisLaplace(), memory=tmp_path / "cache")
    images = [
        image_path,
        sc.MaskedImage(image_path, mask_path),
        sc.MaskedImage(image_path, ~mask),
        sc.MaskedImage(image_path, box=(0, 0, 80, 80)),
    ]
    expected = [keypoints.xy for keypoints in detector.fit_transform(images)]
    assert len({xy.tobytes() for xy in expected}) == 4
    assert_identical([keypoints.xy for keypoints in detector.transform(images)], expected)
    save_png(mask_path, ~mask)
    assert_identical(detector.transform(images)[1].xy, expected[2])
    assert call_counts["detections"] == 5


def test_process_backend_matches_serial(tmp_path, photo):
    mask = make_disk(photo.shape)
    images = [
        sc.MaskedImage(save_png(tmp_path / "a.png", photo), save_png(tmp_path / "b.png", mask)),
        sc.MaskedImage(photo, mask, (10, 10, 150, 120)),
        np.ma.array(photo[..., 0], mask=mask),
    ]
    pipeline = make_pipeline(sc.Shrink(5000), sc.DenseSampler(), sc.ColorMoments())
    with joblib.parallel_config(backend="loky"):
        actual = list(map(get_arrays, sc.PerImage(pipeline, n_jobs=2).fit_transform(images)))
    sc.clear_cache()
    assert_identical(actual, list(map(get_arrays, pipeline.transform(images))))


def test_dataset_of_masked_images(photo):
    class Dataset:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return sc.MaskedImage(photo.copy(), make_disk(photo.shape), (index, 0, 150, 120)), 0

    pipeline = make_pipeline(sc.Shrink(5000), sc.DenseSampler(), sc.ColorMoments())
    expected = transform_sample(pipeline, Dataset()[1][0])
    assert_identical(get_arrays(pipeline.transform(Dataset())[1]), get_arrays(expected))


@pytest.mark.parametrize("is_saved", [False, True])
def test_changed_mask_file_raises(tmp_path, photo, is_saved):
    mask = make_disk(photo.shape)
    image = sc.MaskedImage(Image.fromarray(photo), save_png(tmp_path / "mask.png", mask))
    regions = sc.DenseSampler().transform([image])
    if is_saved:
        sc.io.save_features(tmp_path / "features", regions)
        regions = sc.io.load_features(tmp_path / "features")
    sc.TextureMoments().transform(regions)
    regions[0]._source.release()  # Pixels that are still in memory would remain valid.
    save_png(tmp_path / "mask.png", ~mask)
    with pytest.raises(OSError, match=r"mask\.png.*was changed"):
        sc.SIFT().transform(regions)


def test_missing_mask_file_is_reported(tmp_path, photo):
    with pytest.raises(FileNotFoundError, match=r"sample 1 \(.*mask\.png"):
        sc.DenseSampler().transform([photo, sc.MaskedImage(photo, tmp_path / "mask.png")])


@pytest.mark.parametrize("stage", [sc.HarrisLaplace(), sc.MeanShiftSegmenter()], ids=repr)
def test_saved_and_pickled_regions_keep_their_mask(tmp_path, photo, stage):
    mask = make_disk(photo.shape)
    image_path, mask_path = save_png(tmp_path / "a.png", photo), save_png(tmp_path / "b.png", mask)
    images = [
        sc.MaskedImage(image_path, mask_path, (5, 6, 150, 120)),
        sc.MaskedImage(image_path, mask),
        sc.MaskedImage(io.BytesIO(image_path.read_bytes()), mask_path),
        sc.MaskedImage(photo, mask_path.read_bytes()),
        sc.MaskedImage(photo, Image.fromarray(mask)),
        np.ma.array(photo[..., 0], mask=~mask),
        (sc.MaskedImage(image_path, mask), "label"),
    ]
    regions = make_pipeline(sc.Shrink(9000), stage).transform(images)
    expected = list(map(get_arrays, sc.SIFT().transform(regions)))
    sc.io.save_features(tmp_path / "features", regions)
    for loaded in sc.io.load_features(tmp_path / "features"), pickle.loads(pickle.dumps(regions)):
        sc.clear_cache()
        assert_identical(list(map(get_arrays, sc.SIFT().transform(loaded))), expected)


@pytest.mark.parametrize("first_step", ["passthrough", sc.Shrink(5000)])
def test_exported_coordinates_are_those_of_original_image(first_step):
    y, x = np.indices((200, 300))
    image = sc.MaskedImage(np.exp(-((x - 190) ** 2 + (y - 120) ** 2) / 72), box=(100, 50, 280, 190))
    (keypoints,) = make_pipeline(first_step, sc.DifferenceOfGaussians(1)).transform([image])
    exported = map_to_original_image(keypoints)
    np.testing.assert_allclose(exported.xy, [[190, 120]], atol=0.3)
    imported = map_to_working_image(sc.Keypoints(keypoints.image, exported.xy, exported.scale))
    np.testing.assert_allclose(imported.xy, keypoints.xy, atol=1e-4)
    assert read_original_size(keypoints.image) == (300, 200)


def test_export_from_image_above_size_limit():
    image = sc.WorkingImage(np.broadcast_to(np.uint8(0), (9000, 10_000)), 9000)
    exported = map_to_original_image(sc.Keypoints(image, [[-0.5, 89.5]], 1.0))
    np.testing.assert_allclose(exported.xy, [[-0.5, 8999.5]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask": np.ones((30, 20))}, r"shape \(30, 20\).*\(20, 30\)"),
        ({"mask": (0, 0, 5, 5)}, r"got \(4,\).*box="),
        ({"mask": np.full((20, 30), np.nan)}, "NaN, got 600"),
        ({"box": (0, 0, 31, 5)}, r"box=\(0, 0, 31, 5\).*width=30 and height=20"),
        ({"box": (5, 0, 5, 5)}, "left=5, top=0, right=5"),
        ({"box": (-1, 0, 5, 5)}, "left=-1"),
        ({"box": (0.1, 0.1, 0.5, 0.5)}, r"four integers.*0\.1"),
        ({"box": (0, 0, 5)}, r"four integers.*\(0, 0, 5\)"),
    ],
)
def test_invalid_region_error_message(arguments, message):
    with pytest.raises(ValueError, match=message):
        sc.DenseSampler().transform([sc.MaskedImage(np.zeros((20, 30)), **arguments)])


def test_codebook_sampling_ignores_outside_pixels(crops, monkeypatch):
    monkeypatch.setattr("skcolor.encode._sampling._IMAGES_PER_ROUND", 5)
    codebooks = []
    for value in 0, 255:
        images = [
            np.pad(image, ((0, 4), (0, 0), (0, 0)), constant_values=value) for image in crops[0]
        ]
        samples = [sc.MaskedImage(image, box=(0, 0, 64, 64)) for image in images]
        model = make_pipeline(sc.DenseSampler(), sc.ColorMoments(), sc.VLAD(2, max_samples=50))
        codebooks.append(model.fit(samples)[-1].words_)
    np.testing.assert_array_equal(*codebooks)


def test_generator_may_reuse_a_masked_buffer(crops):
    def iter_frames(frame):
        for image in crops[0][:3]:
            frame[:] = image
            yield sc.MaskedImage(frame, box=(0, 0, 64, 64))

    regions = sc.DenseSampler().transform(iter_frames(crops[0][0].copy()))
    for item, image in zip(regions, crops[0]):
        np.testing.assert_array_equal(
            sc.read_image(item.image, as_float=True), sc.read_image(image, as_float=True)
        )
