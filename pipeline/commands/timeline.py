"""`r3net timeline`: who came, who left and what stayed, as a page and as JSON lines."""

import logging
import os
import sys
from argparse import Namespace

from tqdm import tqdm

from pipeline.commands.models import load_captioner
from pipeline.pages.timeline import PAGE, told, write_page
from pipeline.terminal.tables import printable
from r3net.artifacts.saving import check_outputs, publishing, record_of, warn_of_edits
from r3net.io.frames.stills import Stills
from r3net.timeline.timeline import EVENTS, TRACKS, Timeline, open_frames

logger = logging.getLogger("r3net")


def run(arguments: Namespace) -> None:
    source, out = arguments.source, arguments.out
    frames = open_frames(source, arguments.every)
    if isinstance(frames, Stills) and arguments.min_seconds:
        frames.need_times("--min-seconds")
    if record := record_of(out):
        warn_of_edits(out, record)
    else:
        check_outputs(out / name for name in (EVENTS, TRACKS, PAGE))
    with publishing(out, "timeline", frames.paths if isinstance(frames, Stills) else [source]) as draft:
        timeline = Timeline(frames, load_captioner(arguments), arguments.min_seconds or 0.0)
        for error in timeline.run(draft, tqdm(frames, "timeline", unit="frame", delay=2, disable=None)):
            tqdm.write(f"WARNING: Skipped {error}", sys.stderr)
        write_page(timeline, os.path.basename(os.path.abspath(source)), draft, out)
    for warning in timeline.warnings:
        logger.warning(warning)
    for track in timeline.tracks:
        print(printable(told(track)))
    counts = timeline.counts
    summary = f"Tracks: {len(timeline.tracks):,}. Changes: {counts['events']:,}, in {counts['frames']:,} frames."
    print(printable(f"{summary} Open {out / PAGE}"))
