"""Run the engine beside its peers and print the tables, in Markdown."""

import argparse
import importlib
import os

PARTS = {
    "goals": "the headline jobs beside the fastest peers (the default)",
    "scale": "workers, a cluster, growth, data on disk, and fixed costs",
    "sweep": "plugins, schemes and shapes beside the obvious code, worst first",
    "interfaces": "the sweep through a batch, a cluster and the command line too",
    "plot": "redraw the picture of time against rows",
    "calibration": "coverage of intervals and size of tests, by simulation",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parts = "; ".join(f"{name}: {what}" for name, what in PARTS.items())
    parser.add_argument("part", nargs="?", choices=PARTS, default="goals", help=parts)
    parser.add_argument("--only", default="", help="run just the rows whose name contains this")
    arguments = parser.parse_args()
    # Before NumPy loads: one thread for every library, and BLAS free to pick its own kernels.
    for name in "OMP_NUM", "OPENBLAS_NUM", "NUMBA_NUM", "RAYON_NUM", "POLARS_MAX":
        os.environ[f"{name}_THREADS"] = "1"
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    importlib.import_module(f"benchmarks.{arguments.part}").main(arguments.only)
