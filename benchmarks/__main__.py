import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks.features import extraction, reads
from benchmarks.material import Material
from benchmarks.network import decoding, resident, training
from benchmarks.scoring import scoring
from benchmarks.timing import matrix_product_rate
from r3net.devices import choose_precision, claim_device, device_notes

ROWS = {row.__name__: row for row in (extraction, training, resident, decoding, reads, scoring)}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Times each stage beside its plain baseline."
    )
    parser.add_argument("rows", nargs="*", help=f"Some of {', '.join(ROWS)}. Default: all, but resident only on a GPU.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    parser.add_argument(
        "--resnet50", type=Path, help="A local file of pretrained ResNet-50 weights. Default: the hub's."
    )
    parser.add_argument("--cuda-graphs", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - ROWS.keys():
        parser.error(f"no such row: {', '.join(unknown)}")

    device = claim_device(arguments.device)
    precision = choose_precision(arguments.precision, device)
    peak = matrix_product_rate(device, precision)
    print(f"torch {torch.__version__}, {device_notes(device, precision)}, matrix product {peak / 1e9:,.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        material = Material(Path(folder), device, precision, arguments.resnet50, arguments.cuda_graphs)
        for name in arguments.rows or [row for row in ROWS if row != "resident" or device.type == "cuda"]:
            result = ROWS[name](material)
            share = f"{result.ours * result.flops / peak:.0%} of the matrix-product rate" if result.flops else ""
            rates = f"plain {result.plain:8,.1f}  r3net {result.ours:8,.1f} {result.unit}/s"
            rates += f"  {result.ours / result.plain:.2f}×"
            print(f"{name:<11}{rates}  {'; '.join(filter(None, [share, result.note]))}", flush=True)


main()
