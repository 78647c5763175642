"""``python -m resample_engine``."""

from .cli import main

main()
