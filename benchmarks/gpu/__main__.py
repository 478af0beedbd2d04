"""Check and time the GPU operator, and print the tables of docs/gpu.md. Fails if a check does."""

import argparse
import os
import sys

import torch
import triton

from benchmarks.gpu import fits, products, rounding
from widemargin.operators.gpu.availability import require

PARTS = {"products": products.report, "fits": fits.report, "rounding": rounding.report}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    chosen = parser.parse_args().only or PARTS
    require("cuda")
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, {versions}")
    passed = True
    for name in chosen:
        print(f"\n## {name}\n")
        passed &= PARTS[name]()
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
