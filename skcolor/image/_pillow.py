"""Converting Pillow images to pixels."""

from dataclasses import replace

import numpy as np
from PIL import Image

from skcolor.image._arrays import DecodedImage, check_size, compute_reduced_size
from skcolor.image._metadata import apply_orientation, convert_to_srgb, read_orientation


def has_deep_mode(image: Image.Image) -> bool:
    """Return whether `image` is gray with more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def convert_pillow_image(
    image: Image.Image, max_pixels: int | None, allow_draft: bool = False
) -> DecodedImage:
    """Return the upright sRGB pixels. With `allow_draft`, a JPEG is reduced as it is decoded."""
    check_size(*image.size, max_pixels)
    stored_size = image.size
    is_drafted = allow_draft and image.draft(None, compute_reduced_size(*image.size, max_pixels))
    image.load()
    orientation, profile = read_orientation(image), image.info.get("icc_profile")
    if has_deep_mode(image):
        samples, has_alpha = np.asarray(image), False
        if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
            samples = samples.astype(np.uint16)
            samples[samples == image.info.get("transparency", -1)] = 65535
    else:
        has_alpha = image.has_transparency_data
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        mode = "CMYK" if image.mode == "CMYK" and profile else mode + "A" * has_alpha
        image = image if image.mode == mode else image.convert(mode)
        samples = np.asarray(image)
    decoded = DecodedImage.from_samples(samples, has_alpha)
    if is_drafted:
        decoded = replace(decoded, original_size=stored_size)
    return apply_orientation(convert_to_srgb(decoded, profile, image.mode == "CMYK"), orientation)
