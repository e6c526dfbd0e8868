"""The `r3net` command's arguments. Each command's work is imported only when it runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from pipeline.flags.fields import Flag, check_known, dashed, flags_of
from pipeline.flags.options import FLAGS
from pipeline.terminal.host import take_over_process
from r3net import __version__
from r3net.artifacts.errors import R3NetError, describe, plugin_line, suggestion
from r3net.controls import Controls
from r3net.io.files.paths import with_home
from r3net.predictors.general.settings import GeneralSettings
from r3net.runtime.processes import Terminated, exit_on_sigterm

WITH_WORKDIR = {"gc", "status", "score", "compare"}
WEIGHTS_HELP = "The backbone weights that the model was trained on. Default: its own, or the hub's."
VARIANT_HELP = "The code of a model that was trained as a plug-in: FILE.py:NAME or package.module:NAME."


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise R3NetError(f"{message}. See `{self.prog} --help`.")


def _add_run_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    for flag in (FLAGS[name] for name in names):
        switch = {"nargs": "?", "const": "true"} if flag.kind is bool else {}
        parser.add_argument(dashed(flag.name), help=flag.help, **switch)  # type: ignore[arg-type]


def _add_controls(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--look-for", help=flags_of(GeneralSettings)["look_for"].help)
    for name, flag in flags_of(Controls).items():
        if name in ("ignore", "only"):
            parser.add_argument(dashed(name), action="append", metavar="ZONE", help=flag.help)
        else:
            parser.add_argument(dashed(name), type=flag.parse, help=flag.help)


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        help="A model folder, such as runs/demo/model, an exported one, or a Hugging Face repo. "
        "Default: the general model, which needs no training.",
    )
    _add_controls(parser)
    parser.add_argument("--weights", help=WEIGHTS_HELP)
    parser.add_argument("--variant", help=VARIANT_HELP)
    parser.add_argument("--device", default="auto", help=FLAGS["device"].help)
    parser.add_argument("--beam-size", type=int, help=f"{FLAGS['beam_size'].help} Default: that of the model's run.")
    for name in ("tile", "bands"):
        parser.add_argument(dashed(name), type=FLAGS[name].parse, help=FLAGS[name].help)


def build_parser() -> tuple[Parser, dict[str, Parser]]:
    parser = Parser(
        prog="r3net",
        description="Says in words what changed between two images.",
        epilog="To train, run `luigi --module pipeline RunAll --dataset demo`. Its --help lists the flags.",
    )
    parser.add_argument("--version", action="version", version=f"r3net {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=purpose, description=purpose)

    caption = command("caption", "Caption two images, two folders of them, or a list of pairs.")
    caption.add_argument(
        "images",
        nargs="*",
        metavar="IMAGE|FOLDER",
        help="BEFORE and AFTER: two images, or two folders with the same names. With --normal, the images to inspect.",
    )
    caption.add_argument(
        "--pairs", type=with_home, help="A CSV or JSONL file with before and after. Prints a JSON line per pair."
    )
    caption.add_argument(
        "--json", action="store_true", help="Print JSON: regions, probabilities, skeleton and attention."
    )
    caption.add_argument(
        "--figure", type=with_home, help="Draw both images, with the regions outlined, into this image file."
    )
    caption.add_argument(
        "--mask", type=with_home, help="Write a mask, 255 where it changed: .png, or .tif with the georeference."
    )
    caption.add_argument("--geojson", type=with_home, help="Write the regions of a GeoTIFF as polygons on the map.")
    caption.add_argument("--figures", type=with_home, help="For many pairs: a folder for each pair's figure.")
    caption.add_argument("--masks", type=with_home, help="For many pairs: a folder for each pair's mask.")
    caption.add_argument(
        "--draft",
        type=with_home,
        help="For many pairs: a new folder for what was found, as a dataset to correct and train on.",
    )
    _add_model_flags(caption)

    timeline = command("timeline", "List who came, who left and what stayed, from a video or stills.")
    timeline.add_argument(
        "source", type=with_home, metavar="FOLDER|VIDEO", help="Stills of one scene, or a video file."
    )
    timeline.add_argument(
        "--out", type=with_home, required=True, help="A folder for timeline.html, tracks.jsonl and events.jsonl."
    )
    timeline.add_argument(
        "--every",
        type=Flag("every", float, "").parse,
        metavar="SECONDS",
        help="The least time between frames. Default: 1 in a video, and every still.",
    )
    timeline.add_argument(
        "--min-seconds", type=Flag("min_seconds", float, "").parse, help="Leave out what is there for less time."
    )
    _add_model_flags(timeline)

    export = command("export", "Write a model as ONNX graphs, which run without torch.")
    export.add_argument("out", type=with_home, metavar="OUT", help="A new folder. --model and Captioner.load take it.")
    export.add_argument(
        "--model", help="A model folder, such as runs/demo/model, or a Hugging Face repo. Default: the general model."
    )
    _add_controls(export)
    export.add_argument("--tile", type=FLAGS["tile"].parse, help="With --normal: " + FLAGS["tile"].help)
    export.add_argument("--weights", help=WEIGHTS_HELP)
    export.add_argument("--variant", help=VARIANT_HELP)
    export.add_argument(
        "--int8",
        action="store_true",
        help="A faster 8-bit backbone. For a trained model, only if that costs under a point on its validation pairs.",
    )

    score = command("score", "Score any model's captions with the COCO metrics, × 100.")
    score.add_argument(
        "predictions",
        type=with_home,
        nargs="+",
        help="COCO results, or JSON lines: one file, or several with different ids.",
    )
    score.add_argument("references", type=with_home, help="COCO annotations, or Karpathy's JSON.")
    score.add_argument(
        "--types", type=with_home, help="CLEVR-Change's type_mapping.json, to score by group. Implies --subset."
    )
    score.add_argument("--subset", action="store_true", help="Leave out references that have no prediction.")
    score.add_argument("--json", action="store_true", help="Print JSON in place of a table.")
    _add_run_flags(score, "metrics")

    _add_run_flags(command("status", "Say which stages RunAll will or may run with these flags, and why."), *FLAGS)

    gc = command("gc", "Remove cached results that no named run uses, and that no unfinished run can resume from.")
    gc.add_argument("--dry-run", action="store_true", help="Only say what would go.")
    gc.add_argument("--unfinished", action="store_true", help="Also remove what unfinished runs could resume from.")
    _add_run_flags(gc, "workdir")

    compare = command("compare", "Show how runs differ, and whether their CIDEr differs by more than chance.")
    compare.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="Names or folders. Runs that differ only in their seed count as one model.",
    )
    _add_run_flags(compare, "workdir")

    serve = command("serve", "Caption images in a browser, or over HTTP.")
    serve.add_argument("--port", type=int, default=7860, help="Default: 7860.")
    serve.add_argument(
        "--host", default="127.0.0.1", help="The address to listen on. Default: 127.0.0.1, which is this machine only."
    )
    _add_model_flags(serve)

    setup = command("setup", "Download now what would be downloaded when first needed: spaCy's English model.")
    setup.add_argument("--general", action="store_true", help="Download the general model's weights (460 MB) instead.")
    setup.add_argument("--spice", action="store_true", help="Also download the jars that SPICE needs (390 MB).")
    setup.add_argument("--maven-url", help="A mirror of Maven Central to fetch them from.")
    return parser, subparsers.choices


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser, commands = build_parser()
    if arguments and not arguments[0].startswith("-") and arguments[0] not in commands:
        raise R3NetError(f"{arguments[0]} is not a command. {suggestion(arguments[0], commands)}")
    if command := commands.get(arguments[0] if arguments else ""):
        known = list(command._option_string_actions)
        check_known(list(arguments), f"`{command.prog}`", known, known)
        return command.parse_intermixed_args(arguments[1:], argparse.Namespace(command=arguments[0]))
    return parser.parse_args(arguments or ["--help"])


def main(arguments: Sequence[str] | None = None) -> int:
    take_over_process()
    words = sys.argv[1:] if arguments is None else arguments
    try:
        parsed = parse(words)
        if arguments is None:
            exit_on_sigterm()
        importlib.import_module(f"pipeline.commands.{parsed.command}").run(parsed)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if not (isinstance(error, R3NetError | OSError | MemoryError | ModuleNotFoundError) or plugin_line(error)):
            raise
        print(f"ERROR: {describe(error, has_workdir=not WITH_WORKDIR.isdisjoint(words[:1]))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        return 143 if isinstance(stop, Terminated) else 130
    return 0
