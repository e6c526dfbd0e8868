"""The terms of use that a model inherits from its data, for its card."""

import json
import re
from pathlib import Path

NONE_KNOWN = "r3net knows of no licence for {}. Ask its authors before you use this model for anything but research."
RENDERED = "r3net rendered this model's training images, so no one else's terms apply to them."
PUBLIC = {
    "levir_cc": "**For academic use only.** LEVIR-CC (Liu et al., 2022) is made from LEVIR-CD (Chen and Shi, 2020), "
    "whose authors allow academic use of its images and forbid commercial use. The images come from Google Earth, "
    "whose terms apply too. Hold this model, and any model that is fine-tuned from it, to the same terms.",
    "spot_the_diff": NONE_KNOWN.format("Spot-the-Diff (Jhamtani and Berg-Kirkpatrick, 2018)"),
    "clevr_change": NONE_KNOWN.format("CLEVR-Change (Park, Darrell and Rohrbach, 2019)"),
    "clevr_dc": NONE_KNOWN.format("CLEVR-DC (Kim et al., 2021)"),
    "dubai_cc": NONE_KNOWN.format("Dubai-CC (Hoxha et al., 2022)"),
    "image_editing_request": NONE_KNOWN.format("Image Editing Request (Tan et al., 2019)"),
    "demo": RENDERED,
    "demo_hard": RENDERED,
}
PUBLIC["levir_mci"] = f"{PUBLIC['levir_cc']} LEVIR-MCI (Liu et al., 2024) has the same images."
INHERITED = (
    "This model inherits the terms of the images and labels that it was trained on, so check those before you share "
    "or sell it. LEVIR's aerial images, for example, are for academic use only, and so is a model trained on them."
)
FILE = re.compile(
    r"(licen[cs]es?|terms([-_ ]of[-_ ]use|[-_ ]and[-_ ]conditions)?|copying|readme(\.dataset)?)"
    r"(\.(txt|md|rst|pdf|docx?))?",
    re.IGNORECASE,
)
NOT_TEXT = (".pdf", ".doc", ".docx")
ABOUT_TERMS = re.compile(
    r"licen[cs]e|\bterms\b|copyright|©|commercial|academic|research (?:use|purposes|only)|\bCC[ -]?(?:BY|0)\b",
    re.IGNORECASE,
)
MOST_BYTES, MOST_QUOTED = 200_000, 3000


def terms_files(data: Path) -> list[Path]:
    found = data.iterdir() if data.is_dir() else ()
    return sorted(path for path in found if FILE.fullmatch(path.name) and path.is_file())


def _stated(path: Path) -> str:
    """Of a README, which may say private things too, it gives only the paragraphs and sections about terms."""
    is_readme = path.name.lower().startswith("readme")
    if path.suffix.lower() in NOT_TEXT:
        return "" if is_readme else "(Not plain text. Read the file itself.)"
    with path.open("rb") as file:
        content = file.read(MOST_BYTES)
    text = content.decode(json.detect_encoding(content), "replace")  # it knows byte order marks, and UTF-16
    text = "\n".join(text.splitlines()).strip()
    if is_readme:
        paragraphs = re.split(r"\n\s*\n", re.sub(r"(?m)^(#.*|[-=]{3,})\n\s*\n", r"\1\n", text))  # with their headings
        text = "\n\n".join(filter(ABOUT_TERMS.search, paragraphs))
    return text if len(text) <= MOST_QUOTED else f"{text[:MOST_QUOTED]}\n(The file goes on.)"


def terms(dataset: str, data: Path) -> tuple[str, dict[str, str]]:
    """What r3net knows of them, and what each file in the data folder states."""
    stated = {path.name: text for path in terms_files(data) if (text := _stated(path))}
    return PUBLIC.get(dataset, INHERITED), stated
