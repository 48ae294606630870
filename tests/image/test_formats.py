"""Depth, bands and metadata of image files."""

import io
import multiprocessing
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms

import skcolor as sc
from skcolor.image import make_thumbnail, read_dtype, read_image_size, read_original_size

SRGB_CURVE = b"para\0\0\0\0\0\3\0\0" + struct.pack(
    ">5i", *(round(65536 * value) for value in (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045))
)
LINEAR_CURVE = b"curv" + bytes(8)
# The columns are the XYZ coordinates of the primaries under D50.
P3_TO_XYZ = np.array(
    [[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]]
)
SRGB_TO_XYZ = np.array(
    [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
)


def encode_tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def encode_with_pillow(pixels, format_name, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format_name, **options)
    return file.getvalue()


def insert_png_chunk(content, chunk_type, data, offset=33):
    checksum = zlib.crc32(chunk_type + data).to_bytes(4)
    return (
        content[:offset] + len(data).to_bytes(4) + chunk_type + data + checksum + content[offset:]
    )


def encode_png(pixels, profile):
    content = imagecodecs.png_encode(np.ascontiguousarray(pixels))
    return insert_png_chunk(content, b"iCCP", b"name\0\0" + zlib.compress(profile))


def encode_xyz(values):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(65536 * value) for value in values))


def build_profile(description, color_space, tags):
    white_point = encode_xyz((0.9642, 1, 0.8249))
    text = (len(description) + 1).to_bytes(4) + description.encode() + bytes(79)
    tags = {b"desc": b"desc\0\0\0\0" + text, b"wtpt": white_point} | tags
    offset, table, body = 132 + 12 * len(tags), b"", b""
    for name, value in tags.items():
        table += name + struct.pack(">II", offset + len(body), len(value))
        body += value + bytes(-len(value) % 4)
    fields = offset + len(body), 0x02100000, b"mntr", color_space, b"XYZ ", b"acsp"
    header = struct.pack(">I4xI4s4s4s12x4s28x", *fields) + white_point[8:]
    return header.ljust(128, b"\0") + len(tags).to_bytes(4) + table + body


def encode_srgb(linear):
    linear = linear.clip(0, 1)
    return np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)


def convert_dtype(unit_values, dtype):
    if np.dtype(dtype).kind == "f":
        return unit_values.astype(dtype)
    return np.rint(unit_values * np.iinfo(dtype).max).astype(dtype)


def assert_planes_close(image, expected, tolerance=1e-6):
    actual = sc.read_image(image, as_float=True)
    expected = np.broadcast_to(np.atleast_3d(expected), actual.shape)
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def make_bands(band_count, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 30000, (20, 30, band_count)).astype(dtype)


@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        lambda pixels: imagecodecs.jpeg2k_encode(pixels, level=0),
        lambda pixels: b"P6\n# 255\n30 20\n65535\n" + pixels.astype(">u2").tobytes(),
        encode_tiff,
        lambda pixels: encode_tiff(pixels, bigtiff=True, byteorder=">", tile=(16, 16)),
    ],
)
def test_16_bit_color_is_exact(encode):
    content = bytes(encode(pixels := make_bands(3)))
    np.testing.assert_array_equal(sc.read_image(content), pixels, strict=True)
    assert read_dtype(content) == np.uint16
    with pytest.raises((OSError, ValueError), match="Cannot read"):
        sc.read_image(content[: len(content) // 2])


@pytest.mark.parametrize("compression", [None, "lzw", "zstd", "zlib", "packbits"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint32, np.float16, np.float32])
@pytest.mark.parametrize("band_count", [2, 3, 5, 13])
def test_tiff_keeps_every_band(band_count, dtype, compression):
    bands = make_bands(band_count, dtype)
    for layout, samples in ("contig", bands), ("separate", np.moveaxis(bands, -1, 0)):
        options = {"planarconfig": layout, "photometric": "minisblack", "compression": compression}
        np.testing.assert_array_equal(
            sc.read_image(encode_tiff(samples, **options)), bands, strict=True
        )


@pytest.mark.parametrize("metadata", [{}, {"axes": "YXC"}])
def test_tiff_with_one_page_per_row_keeps_every_band(metadata):
    bands = make_bands(5)
    np.testing.assert_array_equal(
        sc.read_image(encode_tiff(bands, photometric="minisblack", metadata=metadata)), bands
    )


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}], ids=str
)
@pytest.mark.parametrize("band_count", [2, 3, 4, 6])
@pytest.mark.parametrize("axes", ["CYX", "TZCYX"])
def test_channel_stack_keeps_every_channel(options, band_count, axes):
    bands = make_bands(band_count)
    stack = np.moveaxis(bands, -1, 0)
    stack = stack if axes == "CYX" else np.array([[stack, ~stack], [~stack, ~stack]])
    content = encode_tiff(stack, photometric="minisblack", metadata={"axes": axes}, **options)
    np.testing.assert_array_equal(sc.read_image(content), bands)
    with pytest.raises((OSError, ValueError), match="Cannot read"):
        sc.read_image(content[: bands.nbytes * 3 // 4])


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
def test_unspecified_fourth_sample_is_a_band(photometric):
    bands = make_bands(4)
    extra_samples = ["unspecified"] * (1 if photometric == "rgb" else 3)
    content = encode_tiff(bands, photometric=photometric, extrasamples=extra_samples)
    assert_planes_close(content, bands / 65535)
    np.testing.assert_array_equal(sc.read_image(content), bands[..., :3])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_tiff_tags_apply_at_every_depth(photo, dtype):
    rgb, gray = photo / 255, photo[..., 1] / 255
    alpha = np.linspace(0, 1, gray.size).reshape(*gray.shape, 1)
    rotation = [(274, "H", 1, 6)]
    cases = [
        (np.rot90(rgb), {"photometric": "rgb", "extratags": rotation}, rgb),
        (np.rot90(gray), {"extratags": rotation}, gray),
        (1 - gray, {"photometric": "miniswhite"}, gray),
        (np.dstack([1 - rgb, alpha]), {"photometric": "separated"}, rgb * (1 - alpha)),
        (
            np.dstack([rgb * alpha, alpha]),
            {"photometric": "rgb", "extrasamples": ["assocalpha"]},
            rgb * alpha + 1 - alpha,
        ),
        (
            np.dstack([gray, alpha]),
            {"photometric": "minisblack", "extrasamples": ["unassalpha"]},
            gray[..., None] * alpha + 1 - alpha,
        ),
    ]
    for samples, options, expected in cases:
        content = encode_tiff(convert_dtype(samples, dtype), **options)
        assert_planes_close(content, expected, 0.008 if dtype == np.uint8 else 1e-4)


@pytest.mark.parametrize("mode", ["1", "P", "L", "LA", "RGB", "RGBA", "YCbCr"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "jpeg", "group4"])
def test_8_bit_tiff_matches_pillow(photo, mode, compression):
    if mode not in {"jpeg": ["L", "RGB", "YCbCr"], "group4": ["1"]}.get(compression, [mode]):
        return
    Image.fromarray(photo).convert(mode).save(file := io.BytesIO(), "TIFF", compression=compression)
    np.testing.assert_array_equal(sc.read_image(file), Image.open(file).convert("RGB"))


def test_packed_12_bit_tiff_spans_the_16_bit_range():
    values = np.array([[0, 4095, 2048, 1]], np.uint16)
    content = bytearray(encode_tiff(values))
    with tifffile.TiffFile(file := io.BytesIO(content)) as tiff:
        tiff.pages.first.tags["BitsPerSample"].overwrite(12)
        file.seek(tiff.pages.first.dataoffsets[0])
        file.write(bytes.fromhex("000fff800001"))
    assert_planes_close(file, values / 4095, 1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_profiles_apply_at_every_depth(photo, dtype):
    rgb = photo / 255
    primaries = dict(zip([b"rXYZ", b"gXYZ", b"bXYZ"], map(encode_xyz, P3_TO_XYZ.T)))
    tags = dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], SRGB_CURVE) | primaries
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    from_p3 = encode_srgb(linear @ np.linalg.solve(SRGB_TO_XYZ, P3_TO_XYZ).T)
    cases = [
        (rgb, build_profile("sRGB EOTF with DCI-P3 Color Gamut", b"RGB ", tags), from_p3),
        (rgb, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), rgb),
        (rgb, b"malformed", rgb),
        (
            rgb[..., 1],
            build_profile("Linear", b"GRAY", {b"kTRC": LINEAR_CURVE}),
            encode_srgb(rgb[..., 1]),
        ),
    ]
    for values, profile, expected in cases:
        samples, tolerance = convert_dtype(values, dtype), 1e-6 if expected is rgb else 0.01
        photometric = "rgb" if values.ndim == 3 else "minisblack"
        content = encode_tiff(samples, photometric=photometric, iccprofile=profile)
        assert_planes_close(content, expected, tolerance)
        if dtype != np.float32:
            assert_planes_close(encode_png(samples, profile), expected, tolerance)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_orientation_survives_malformed_and_oversized_metadata(photo, dtype):
    pixels, exif = convert_dtype(photo / 255, dtype), Image.Exif()
    exif[274] = 6
    content = imagecodecs.png_encode(np.rot90(pixels).copy())
    content = insert_png_chunk(content, b"eXIf", exif.tobytes()[6:], offset=-12)
    for chunk_type in b"zTXt", b"iCCP":
        content = insert_png_chunk(content, chunk_type, b"name\0\0" + zlib.compress(bytes(1 << 22)))
    for chunk_type in b"pHYs", b"gAMA", b"sRGB", b"iTXt":
        content = insert_png_chunk(content, chunk_type, b"")
    np.testing.assert_array_equal(sc.read_image(content), pixels)
    np.testing.assert_array_equal(sc.read_image(content[:-12]), pixels)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("format_name", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "exif", [b"\0\x08\0\x01", b"MM\0*\xff\xff\xff\xff", b"II*\0\x08\0\0\0\x09"]
)
def test_malformed_exif_is_ignored(photo, format_name, exif):
    expected = sc.read_image(encode_with_pillow(photo, format_name))
    content = encode_with_pillow(photo, format_name, exif=b"Exif\0\0" + exif)
    np.testing.assert_array_equal(sc.read_image(content), expected)


@pytest.mark.parametrize(
    ("marker", "data"),
    [
        (0xE0, b"JFIF"),
        (0xE2, b"ICC_PROFILE\0"),
        (0xED, b"Photoshop 3.0\08BIM\3\xed"),
        (0xEE, b"Adobe"),
    ],
)
def test_short_jpeg_segment_is_ignored(photo, marker, data):
    content = encode_with_pillow(photo, "JPEG")
    segment = bytes([0xFF, marker]) + (len(data) + 2).to_bytes(2) + data
    actual = sc.read_image(content[:2] + segment + content[2:])
    np.testing.assert_array_equal(actual, Image.open(io.BytesIO(content)))


@pytest.mark.parametrize(
    "tag",
    [(274, "H", 1, 99), (274, "H", 2, (6, 6)), (274, "s", 0, "up"), (42113, "s", 0, "none")],
)
def test_malformed_tiff_metadata_is_ignored(photo, tag):
    for description in "ImageJ=1\nchannels=x", '{"shape": [', '<?xml version="1.0"?><OME></OME>':
        content = encode_tiff(photo, extratags=[tag], description=description, metadata=None)
        np.testing.assert_array_equal(sc.read_image(content), photo)


@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_needs_all_its_data_but_no_end_marker(photo, progressive):
    content = encode_with_pillow(photo, "JPEG", progressive=progressive)
    for length in -1, -2:
        np.testing.assert_array_equal(sc.read_image(content[:length]), sc.read_image(content))
    for length in [*range(700, len(content) - 8, 97), -8, content.rfind(b"\xff\xda")]:
        with pytest.raises(OSError, match="Cannot read"):
            sc.read_image(content[:length])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_heic_is_decoded_or_names_the_extra(photo, monkeypatch, dtype):
    pixels, file = convert_dtype(photo[:, :150] / 255, dtype), io.BytesIO()
    mode = "RGB" if dtype == np.uint8 else "RGB;16"
    pillow_heif.encode(mode, (150, 128), pixels.tobytes(), file, quality=-1, chroma=444)
    assert_planes_close(file, photo[:, :150] / 255, 0.02)
    assert read_dtype(file) == sc.read_image(file).dtype == dtype
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ValueError, match=r"pillow-heif.*skcolor\[heic\]"):
        sc.read_image(file)


@pytest.mark.filterwarnings("error")
def test_108_megapixel_jpeg_needs_shrink():
    Image.new("L", (12000, 9000), 90).save(file := io.BytesIO(), "JPEG")
    (image,) = sc.Shrink().transform([file])
    assert (read_image_size(image), read_original_size(image)) == ((640, 480), (12000, 9000))
    with pytest.raises(ValueError, match=r"limit is 80,000,000.*Use Shrink"):
        sc.read_image(file)
    content = file.getvalue().replace(struct.pack(">HH", 9000, 12000), b"\x7f\0\x7f\0", 1)
    with pytest.raises(ValueError, match="250,000,000"):
        sc.read_image(sc.WorkingImage(content, 1000))


@pytest.mark.parametrize("band_count", [1, 2, 5])
def test_thumbnail_shows_any_bands_and_range(band_count):
    thumbnail = make_thumbnail(make_bands(band_count, np.float32) - 5000, 15)
    assert (thumbnail.mode, thumbnail.size) == ("RGB", (15, 10))
    assert np.ptp(np.asarray(thumbnail)) > 50


@pytest.mark.skipif(sys.platform != "linux", reason="Needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_decoding_works_in_threads_and_after_fork(photo):
    contents = [encode_with_pillow(photo, name) for name in ("JPEG", "PNG", "BMP")]
    contents.append(encode_tiff(make_bands(3), compression="lzw", rowsperstrip=2))
    expected = list(map(sc.read_image, contents)) * 4
    with ThreadPoolExecutor(4) as executor:
        np.testing.assert_equal(list(executor.map(sc.read_image, contents * 4)), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.map_async(sc.read_image, contents * 4).get(60), expected)
