"""The `r3net` command's arguments. Each command's work is imported only when it runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pipeline.flags import check_known, dashed
from pipeline.options import FLAGS
from pipeline.tables import never_fail_to_print, show_warnings
from r3net.artifacts.errors import R3NetError, describe, suggestion


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise R3NetError(f"{message}. See `{self.prog} --help`.")


def _add_run_flags(parser: argparse.ArgumentParser, *names: str) -> None:
    for flag in (FLAGS[name] for name in names):
        switch = {"nargs": "?", "const": "true"} if flag.kind is bool else {}
        parser.add_argument(dashed(flag.name), help=flag.help, **switch)  # type: ignore[arg-type]


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, help="A model folder, such as runs/demo/model, or a Hugging Face repo."
    )
    parser.add_argument(
        "--weights", help="The backbone weights that the model was trained on. Default: its own, or the hub's."
    )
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
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return subparsers.add_parser(name, help=purpose, description=purpose)

    caption = command("caption", "Caption two images, or a list of pairs.")
    caption.add_argument("before", nargs="?", help="The earlier image.")
    caption.add_argument("after", nargs="?", help="The later image.")
    caption.add_argument(
        "--pairs", type=Path, help="A CSV or JSONL file with before and after. Prints a JSON line per pair."
    )
    caption.add_argument(
        "--json", action="store_true", help="Print JSON: regions, probabilities, skeleton and attention."
    )
    caption.add_argument(
        "--figure", type=Path, help="Draw both images, with the regions outlined, into this image file."
    )
    caption.add_argument(
        "--mask", type=Path, help="Write a mask, 255 where it changed: .png, or .tif with the georeference."
    )
    caption.add_argument("--geojson", type=Path, help="Write the regions of a GeoTIFF as polygons on the map.")
    caption.add_argument("--figures", type=Path, help="With --pairs: a folder for each pair's figure.")
    caption.add_argument("--masks", type=Path, help="With --pairs: a folder for each pair's mask.")
    _add_model_flags(caption)

    score = command("score", "Score any model's captions with the COCO metrics, × 100.")
    score.add_argument(
        "predictions", type=Path, nargs="+", help="COCO results: one file, or several with different ids."
    )
    score.add_argument("references", type=Path, help="COCO annotations.")
    score.add_argument(
        "--types", type=Path, help="CLEVR-Change's type_mapping.json, to score by group. Implies --subset."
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
    compare.add_argument("runs", nargs="+", metavar="RUN", help="Names or folders. Each is compared with the first.")
    _add_run_flags(compare, "workdir")

    serve = command("serve", "Caption images in a browser, on this machine only. Needs the serve extra.")
    serve.add_argument("--port", type=int, default=7860, help="The port on 127.0.0.1. Default: 7860.")
    _add_model_flags(serve)

    setup = command("setup", "Install spaCy's English model.")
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
    never_fail_to_print()
    show_warnings()
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        importlib.import_module(f"pipeline.commands.{parsed.command}").run(parsed)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (R3NetError, OSError) as error:
        print(f"ERROR: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
