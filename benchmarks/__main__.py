"""Run the engine beside its peers and print the tables, in Markdown."""

import argparse
import importlib
import os
from pathlib import Path

PARTS = {
    "all": "goals and then scale (the default)",
    "goals": "the headline jobs beside their peers",
    "scale": "workers, a cluster, growth, data on disk, and fixed costs",
    "sweep": "plugins, schemes and shapes beside the obvious code, worst first",
    "interfaces": "the sweep through a batch, a cluster and the command line too",
    "plot": "redraw the picture of time against rows",
    "calibration": "coverage of intervals and size of tests, by simulation",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parts = "; ".join(f"{name}: {what}" for name, what in PARTS.items())
    parser.add_argument("part", nargs="?", choices=PARTS, default="all", help=parts)
    parser.add_argument("--only", default="", help="run just the rows whose name contains this")
    parser.add_argument(
        "--share", type=float, default=argparse.SUPPRESS, help="run this share of the sweep's jobs"
    )
    study = parser.add_argument_group("calibration", argument_default=argparse.SUPPRESS)
    study.add_argument("--simulations", type=int, help="the data sets of each cell")
    study.add_argument("--baseline", type=Path, help="a checkout of 0.1.0, to measure as well")
    study.add_argument("--out", type=Path, help="write the cells to this CSV file")
    study.add_argument("--saved", action="store_true", help="print the tables of the saved study")
    options = vars(parser.parse_args())
    part = options.pop("part")
    if "share" in options and part not in ("sweep", "interfaces"):
        parser.error("only sweep and interfaces take --share")
    if part != "calibration" and options.keys() - {"only", "share"}:
        parser.error("only calibration takes these options")
    # Before NumPy loads: one thread for every library, and BLAS free to pick its own kernels.
    for name in "OMP_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "RAYON_NUM", "POLARS_MAX":
        os.environ[f"{name}_THREADS"] = "1"
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    for name in ["goals", "scale"] if part == "all" else [part]:
        importlib.import_module(f"benchmarks.{name}").main(**options)
        print()
