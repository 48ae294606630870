import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from skimage.color import rgb2lab
from skimage.util import img_as_float

import skcolor as sc
from skcolor.image._pixels import read_float_pixels, read_image_size
from tests.helpers import transform_sample


def assert_reads_as(path, expected, tolerance=0.0):
    actual = img_as_float(sc.read_image(path))
    assert actual.shape == (*expected.shape[:2], 3)
    assert np.abs(actual - np.atleast_3d(img_as_float(expected))).mean() <= tolerance + 1e-7


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.png", "P", {}, 0),
        ("a.png", "1", {}, 0),
        ("a.png", "LA", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.gif", "P", {}, 0),
        ("a.ppm", "RGB", {}, 0),
        ("a.pgm", "L", {}, 0),
        ("a.pbm", "1", {}, 0),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.jpg", "CMYK", {"quality": 95}, 0.02),
        ("a.jpg", "L", {"quality": 95}, 0.02),
        ("a.jpg", "RGB", {"progressive": True, "quality": 95}, 0.02),
    ],
)
def test_common_formats_are_decoded(tmp_path, photo, name, mode, options, tolerance):
    image = Image.fromarray(photo).convert(mode)
    image.save(tmp_path / name, **options)
    assert_reads_as(tmp_path / name, np.array(image.convert("RGB")), tolerance)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, photo, orientation, suffix):
    stored = photo.transpose(1, 0, 2) if orientation > 4 else photo
    stored = np.flip(
        stored, {1: (), 2: 1, 3: (0, 1), 4: 0, 5: (), 6: 0, 7: (0, 1), 8: 1}[orientation]
    )
    exif = Image.Exif()
    exif[274] = orientation
    options = {"quality": 95} if suffix in ("jpg", "webp") else {}
    Image.fromarray(stored).save(path := tmp_path / f"a.{suffix}", exif=exif, **options)
    assert_reads_as(path, photo, 0.03)
    assert read_image_size(sc.WorkingImage(path, 40 * 32)) == (40, 32)
    with Image.open(path) as opened:
        assert np.abs(read_float_pixels(opened) - photo / 255).mean() < 0.03


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_gray_is_not_clipped(tmp_path, suffix):
    pixels = np.arange(0, 60000, 100, np.uint16).reshape(20, 30)
    Image.fromarray(pixels).save(path := tmp_path / f"a.{suffix}")
    assert_reads_as(path, pixels)


def test_tiff_dtypes_and_layouts(tmp_path, photo):
    path, floats = tmp_path / "a.tif", (photo / 255).astype(np.float32)
    for pixels in (
        floats,
        floats[..., 0],
        photo / 255,
        photo[..., 0] / 255,
        photo * np.uint16(257),
        (photo[..., 0] * np.uint16(200)).astype(">u2"),
    ):
        tifffile.imwrite(path, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack")
        assert_reads_as(path, pixels.astype(pixels.dtype.newbyteorder("=")))
    tifffile.imwrite(path, np.moveaxis(floats, -1, 0), photometric="rgb", planarconfig="separate")
    assert_reads_as(path, floats)
    tifffile.imwrite(path, np.array([photo, 255 - photo]))
    assert_reads_as(path, photo)
    for gray in photo[..., 0], photo[..., 0] * np.uint16(257):
        tifffile.imwrite(path, ~gray, photometric="miniswhite")
        assert_reads_as(path, gray)
    tifffile.imwrite(
        path,
        np.rint(rgb2lab(photo) * [2.55, 1, 1]).astype(int).astype(np.uint8),
        photometric="cielab",
    )
    assert_reads_as(path, photo, 0.02)


def test_alpha_is_composited_on_white(tmp_path):
    rgba = np.array([[[0, 0, 0, 0], [255, 0, 0, 255], [0, 0, 0, 51]]], np.uint8)
    expected = np.array([[[255, 255, 255], [255, 0, 0], [204, 204, 204]]], np.uint8)
    Image.fromarray(rgba).save(path := tmp_path / "a.png")
    assert_reads_as(path, expected)
    np.testing.assert_allclose(read_float_pixels(rgba / 255), expected / 255, atol=1e-6)
    Image.fromarray(rgba[:, :2, :3]).save(path, transparency=(0, 0, 0))
    assert_reads_as(path, expected[:, :2])


def test_color_profiles_apply(tmp_path, photo):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    renamed = swapped.replace("sRGB".encode("utf-16-be"), "BGR ".encode("utf-16-be"))
    Image.fromarray(photo).save(path := tmp_path / "a.png", icc_profile=renamed)
    assert_reads_as(path, photo[..., ::-1], 0.005)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "gif", "webp"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_truncated_file_error_names_the_sample(tmp_path, photo, suffix, kept_fraction):
    Image.fromarray(photo).save(path := tmp_path / f"broken.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises((OSError, ValueError), match=r"sample 1 \(.*broken"):
        sc.HarrisLaplace().transform([photo, path])


def test_missing_files_are_reported_before_any_work(photo, monkeypatch):
    monkeypatch.delattr(sc.HarrisLaplace, "transform_sample")
    with pytest.raises(FileNotFoundError, match=r"sample 1 \(a.jpg\), sample 2 \(b.jpg\)"):
        sc.HarrisLaplace().transform([photo, "a.jpg", "b.jpg"])


@pytest.mark.parametrize("describer", [sc.WSIFT(), sc.ColorGrid("luv")])
def test_descriptors_are_independent_of_chunk_size(photo, monkeypatch, describer):
    regions = transform_sample(sc.DenseSampler(), photo)
    expected = transform_sample(describer, regions).values
    monkeypatch.setattr("skcolor.image._color._BAND_PIXELS", 5000)
    monkeypatch.setattr("skcolor.image._patches._LARGE_PIXELS", 5000)
    np.testing.assert_array_equal(transform_sample(describer, regions).values, expected)


def test_oversized_header_raises_before_decoding(tmp_path):
    (path := tmp_path / "a.pgm").write_bytes(b"P5 9000 9000 255 ")
    with pytest.raises(ValueError, match="limit is 80,000,000"):
        sc.read_image(path)


def test_shrinking_a_file_matches_shrinking_its_pixels(tmp_path, photo):
    Image.fromarray(photo).resize((1600, 1280)).save(path := tmp_path / "a.jpg", quality=95)
    from_file, from_array = map(
        read_float_pixels, sc.Shrink(160 * 128).transform([path, sc.read_image(path)])
    )
    assert from_file.shape == photo.shape
    assert np.abs(from_file - from_array).mean() < 0.01
    np.testing.assert_array_equal(
        read_float_pixels(transform_sample(sc.Shrink(), photo)), read_float_pixels(photo)
    )
