from argparse import Namespace

from pipeline.flags.fields import dashed
from pipeline.terminal.tables import printable
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import files_in
from r3net.artifacts.saving import check_new_folder
from r3net.controls import check_without_normal
from r3net.export.defaults import CONTROLS, checked_controls
from r3net.io.files.paths import with_home
from r3net.predictors.trained.folder import find_model


def _check_flags(arguments: Namespace) -> None:
    if arguments.model is not None:
        for name in (name for name in ("look_for", "normal") if getattr(arguments, name)):
            raise R3NetError(f"{dashed(name)} is for the general model. Leave it or --model out.")
    elif arguments.weights or arguments.variant:
        raise R3NetError("--weights and --variant are for a trained model. Add --model, or leave them out.")
    if not arguments.normal:
        check_without_normal(vars(arguments))
        if arguments.tile:
            raise R3NetError("Only an export of --normal takes --tile. Give it when you use the export.")
    if arguments.normal is not None and not (arguments.normal and with_home(arguments.normal).is_dir()):
        raise R3NetError(
            f"--normal {arguments.normal} is not a folder. Name one with images of how things should look."
        )
    check_new_folder(arguments.out)


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    out, controls = arguments.out, checked_controls({name: getattr(arguments, name) for name in CONTROLS})
    # These are imported after the quick checks, since torch is slow to import.
    if arguments.model is None:
        from r3net.export.general import export_general

        findings = export_general(out, controls | {"tile": arguments.tile}, arguments.int8)
    else:
        folder = find_model(arguments.model)
        from r3net.export.write import export_model

        findings = export_model(folder, out, arguments.weights, arguments.int8, controls, arguments.variant)
    size = sum(file.stat().st_size for file in files_in(out)) / 1e6
    print(printable(f"Wrote {out} ({size:,.0f} MB). {findings}"))
    print(printable(f"To run it without torch, install {out / 'requirements.txt'} in a new virtual environment."))
