"""The images in a folder."""

from collections.abc import Collection
from pathlib import Path

JPEG_ENDINGS, HEIF_ENDINGS = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), (".heic", ".heif", ".hif")
ENDINGS = (".png", *JPEG_ENDINGS, ".webp", ".tif", ".tiff", ".jp2", ".bmp", ".gif", ".avif", *HEIF_ENDINGS)


def images_in(folder: Path, pattern: str = "**/*", endings: Collection[str] = ENDINGS) -> list[Path]:
    """Relative to it, and without hidden files, such as those that macOS leaves beside each photo."""
    found = (path.relative_to(folder) for path in sorted(folder.glob(pattern)) if path.suffix.lower() in endings)
    return [
        path for path in found if not any(part.startswith(".") for part in path.parts) and not (folder / path).is_dir()
    ]
