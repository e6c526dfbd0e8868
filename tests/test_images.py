import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from r3net.artifacts.errors import R3NetError
from r3net.io.pictures.images import load_image, load_pixels

RGB = Image.fromarray(np.fromfunction(lambda y, x, c: 20 + x * (c == 0) * 3 + y * c * 2, (40, 60, 3)).astype(np.uint8))
GREY = RGB.convert("L")
DEEP = np.asarray(GREY).astype(np.uint16) * 257
UPRIGHT_AFTER_TURNING = Image.Exif()
UPRIGHT_AFTER_TURNING[0x0112] = 6


def with_hole(colour, alpha):
    pixels = np.array(RGB.convert("RGBA"))
    pixels[10:20] = (*colour, alpha)
    return Image.fromarray(pixels)


CASES = {
    **{f"plain.{suffix}": (RGB, RGB) for suffix in ("png", "jpg", "webp", "tiff", "bmp")},
    "grey.png": (GREY, GREY),
    "grey_alpha.png": (GREY.convert("LA"), GREY),
    "deep.png": (Image.fromarray(DEEP), GREY),
    "deep.tiff": (Image.fromarray(DEEP), GREY),
    "big_endian.tiff": (Image.frombytes("I;16B", GREY.size, DEEP.astype(">u2").tobytes()), GREY),
    "whole.tiff": (GREY.convert("I"), GREY),
    "float.tiff": (Image.fromarray(DEEP.astype(np.float32) / 65535), GREY),
    "palette.png": (RGB.quantize(), RGB),
    "cmyk.jpg": (RGB.convert("CMYK"), RGB),
    "cmyk.tiff": (RGB.convert("CMYK"), RGB),
    "transparent.png": (with_hole((0, 0, 0), 0), with_hole((255, 255, 255), 255)),
    "transparent_palette.png": (with_hole((0, 0, 0), 0).quantize(), with_hole((255, 255, 255), 255)),
    **{f"turned.{suffix}": (RGB.rotate(90, expand=True), RGB) for suffix in ("jpg", "png", "webp", "tiff")},
}


@pytest.mark.parametrize("name", CASES)
def test_an_image_loads_close_to_its_plain_twin(tmp_path, name):
    image, twin = CASES[name]
    image.save(tmp_path / name, **({"exif": UPRIGHT_AFTER_TURNING} if "turned" in name else {}))
    for source in (tmp_path / name, Image.open(tmp_path / name)):
        assert np.abs(load_pixels(source, 32) - load_pixels(twin.convert("RGB"), 32).astype(float)).mean() < 7


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    for side in (13_300, 60_000):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"none"))
        tracemalloc.start()
        with pytest.raises(R3NetError, match="over the limit of 175 million pixels"):
            load_image(tmp_path / "huge.png")
        assert tracemalloc.get_traced_memory()[1] < 10**7
        tracemalloc.stop()


def test_an_image_that_changed_since_it_was_digested_is_refused(tmp_path):
    RGB.save(tmp_path / "a.png")
    with pytest.raises(R3NetError, match="changed during this run"):
        load_image(tmp_path / "a.png", digest="0" * 64)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_turns_once_even_beside_a_mistyped_tag(tmp_path, orientation):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "maker"})
    RGB.save(tmp_path / "sound.png", exif=exif)
    RGB.save(tmp_path / "mistyped.png", exif=exif.tobytes().replace(b"\x01\x0f", b"\x01\x1a"))  # a resolution as text
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "sound.png")))
    assert np.array_equal(load_image(load_image(tmp_path / "mistyped.png")), expected)


def test_a_glint_does_not_darken_a_float_image():
    values = np.array([[0.4, 1.02]], np.float32)
    assert np.asarray(load_image(Image.fromarray(values)))[0, :, 0].tolist() == [102, 255]
