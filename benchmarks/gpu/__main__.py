"""Check and time the GPU operator. Fails if a check does."""

import argparse
import os
import sys
from importlib import import_module

PARTS = ("products", "fits", "rounding")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    chosen = parser.parse_args().only or PARTS

    from widemargin.operators.gpu.availability import require

    require("cuda")
    import torch
    import triton

    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, {versions}")
    passed = True
    for name in chosen:
        print(f"\n## {name}\n")
        passed &= import_module(f"benchmarks.gpu.{name}").report()
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
