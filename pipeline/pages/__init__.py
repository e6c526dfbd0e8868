"""The pages that commands show: `r3net serve`, and a timeline."""

from pathlib import Path

import jinja2

FOLDER = Path(__file__).parent
templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
