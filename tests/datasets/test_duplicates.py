import tracemalloc
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage
from skimage import data

import skcolor as sc
from skcolor.datasets import _duplicates, _fingerprint, find_duplicates


def make_texture(seed, shape=(96, 96), sigma=2):
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return (110 + 30 * texture / texture.std()).clip(0, 255).astype(np.uint8)


def recompress(image):
    stream = BytesIO()
    image.save(stream, "JPEG", quality=40)
    return stream.getvalue()


EDITS = {
    "identical": lambda image: np.array(image),
    "recompressed": recompress,
    "resized": lambda image: image.resize((100, 90)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "gamma": lambda image: (np.array(image) / 255) ** 0.7,
    "cropped": lambda image: image.crop((12, 3, 156, 148)),
    "12-bit": lambda image: np.array(image).astype(np.uint16) * 16,
    "signed": lambda image: np.array(image).astype(np.int16) - 1000,
}


@pytest.fixture(scope="module")
def tiles():
    """Disjoint tiles, of which those from one texture look alike."""
    return [
        Image.fromarray(source[top : top + 160, left : left + 160])
        for source in (data.immunohistochemistry(), data.gravel(), data.grass(), data.astronaut())
        for top in (0, 170, 340)
        for left in (0, 170, 340)
    ]


@pytest.mark.parametrize("edit", EDITS)
def test_copies_join_their_originals_only(tiles, edit):
    originals = [tile.convert("L") for tile in tiles] if edit == "signed" else tiles
    groups = find_duplicates([*originals, *map(EDITS[edit], originals)])
    assert groups[: len(tiles)].tolist() == list(range(len(tiles)))
    assert np.mean(groups[len(tiles) :] == groups[: len(tiles)]) >= 0.95


def test_thumbnail_equals_pillow_triangle_filter(photo):
    expected = Image.fromarray(photo[..., 1].astype(np.float32)).resize((64, 64), Image.BILINEAR)
    thumbnail = _fingerprint._make_square_thumbnail(photo)
    np.testing.assert_allclose(thumbnail[:, 1].T, expected, atol=1e-3)


def test_blank_frames_match_only_identical_pixels():
    rng = np.random.default_rng(0)
    blank = [np.full((64, 64), level, np.uint8) for level in (0, 0, 1, 2, 255)]
    noisy = [rng.integers(0, 3, (64, 64), dtype=np.uint8) for _ in range(10)]
    faint = [make_texture(seed) // 32 for seed in range(10)]
    assert find_duplicates(blank + noisy + faint).tolist() == [0, *range(24)]


def test_groups_do_not_chain_along_a_pan():
    scene = make_texture(0, (96, 400))
    offsets = np.arange(0, 300, 3)
    groups = find_duplicates([scene[:, offset : offset + 96] for offset in offsets])
    assert len(set(groups)) < len(offsets) / 2
    assert max(np.ptp(offsets[groups == group]) for group in groups) <= 96 / 3


def test_shared_field_of_view_is_not_a_match():
    is_inside = np.hypot(*np.indices((96, 96)) - 48) < 44
    images = [(make_texture(seed) // 3 + 150) * is_inside for seed in range(20)]
    assert find_duplicates(images).tolist() == list(range(20))


def test_recolored_image_is_not_a_copy():
    red = np.dstack([make_texture(0), make_texture(0) // 4, make_texture(0) // 4])
    assert find_duplicates([red, red[..., ::-1]]).tolist() == [0, 1]


def test_many_copies_form_one_group():
    texture = make_texture(0)
    copies = [view + offset for view in (texture, texture[5:, :-5]) for offset in range(15)]
    assert not find_duplicates(copies).any()


def test_groups_are_independent_of_order_and_workers(tiles):
    images = [*tiles, *map(EDITS["cropped"], tiles[::2])]
    groups, reversed_groups = find_duplicates(images), find_duplicates(images[::-1], n_jobs=2)[::-1]
    assert np.array_equal(groups[:, None] == groups, reversed_groups[:, None] == reversed_groups)


def test_regions_of_one_image_share_a_group():
    boxes = (0, 0, 30, 30), (50, 50, 90, 90)
    regions = [sc.MaskedImage(make_texture(0), box=box) for box in boxes]
    assert find_duplicates([*regions, make_texture(1)]).tolist() == [0, 0, 1]


def test_degenerate_inputs():
    assert find_duplicates([]).shape == (0,)
    with_nan = make_texture(0).astype(float)
    with_nan[3, 4] = np.nan
    images = [np.zeros((1, 1)), np.full((5, 5), np.nan), with_nan, make_texture(0)]
    assert find_duplicates(images).tolist() == [0, 1, 2, 2]
    with pytest.raises(FileNotFoundError, match="sample 1"):
        find_duplicates([make_texture(0), "missing.png"])


def test_search_memory_is_not_quadratic():
    count = 4000
    vectors = np.zeros(count, _fingerprint.FINGERPRINT_DTYPE["vectors"])
    tracemalloc.start()
    _duplicates._find_candidate_pairs(vectors, np.arange(count), np.arange(count))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3 * count**2
