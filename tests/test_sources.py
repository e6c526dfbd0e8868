"""PIL images as programs hand them over, and TIFFs that are stored on their side."""

import numpy as np
import pytest
from PIL import Image, ImageSequence, TiffImagePlugin

from r3net import R3NetError
from r3net.io.pictures.images import TURNS, load_image
from r3net.io.pictures.sources import snapshot
from r3net.io.scene import Scene
from tests.ground import ground, picture

PICTURE = Image.fromarray(picture(ground(size=(48, 32))))


def test_an_image_that_its_owner_reuses_or_closes_is_kept_as_it_was():
    image = PICTURE.copy()
    kept = snapshot(image)
    image.paste("red", (0, 0, 48, 32))
    image.close()
    assert np.array_equal(kept, PICTURE)


@pytest.mark.parametrize("ending", ["png", "jpg", "tif", "gif"])
def test_a_closed_image_is_refused_by_name(tmp_path, ending):
    PICTURE.save(path := tmp_path / f"a.{ending}")
    with Image.open(path) as left_behind:
        pass
    (closed := PICTURE.copy()).close()
    for image in (left_behind, closed):
        with pytest.raises(R3NetError, match="is closed"):
            Scene(image, PICTURE)


@pytest.mark.parametrize("ending", ["tif", "png"])
def test_the_frames_of_a_sequence_stay_apart(tmp_path, ending):
    frames = [PICTURE, PICTURE.rotate(180)]
    frames[0].save(path := tmp_path / f"a.{ending}", save_all=True, append_images=frames[1:])
    with Image.open(path) as file:
        kept = [snapshot(frame) for frame in ImageSequence.Iterator(file)]
        with pytest.raises(R3NetError, match="many images"):
            snapshot(ImageSequence.Iterator(file))
    assert np.array_equal([load_image(frame) for frame in kept], frames)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_a_tiff_is_turned_upright(tmp_path, mode, orientation):
    grey = np.asarray(PICTURE.convert("L"))
    deep = {"I;16": grey * np.uint16(257), "F": grey / np.float32(255)}
    stored = Image.fromarray(deep[mode]) if mode in deep else PICTURE.convert(mode)
    expected = (Image.fromarray(grey) if mode in deep else stored).convert("RGB")
    expected = expected.transpose(Image.Transpose[TURNS[orientation]]) if orientation > 1 else expected
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[274] = orientation
    stored.save(path := tmp_path / "a.tif", tiffinfo=tags, big_tiff=orientation == 8)
    with Image.open(path) as opened:
        for source in (path, path.read_bytes(), snapshot(opened)):
            assert np.array_equal(load_image(source), expected)
            with Scene(source, source) as scene:
                assert np.array_equal(scene.whole().after, expected)
                assert np.array_equal(scene.view((3, 5, 20, 14)).before, expected.crop((3, 5, 20, 14)))


def test_a_photograph_that_is_given_open_is_turned_once(tmp_path):
    (tags := Image.Exif())[274] = 6
    PICTURE.save(path := tmp_path / "a.jpg", exif=tags)
    with Image.open(path) as opened:
        assert np.array_equal(load_image(snapshot(snapshot(opened))), load_image(path))
    assert load_image(path).size == (32, 48)
