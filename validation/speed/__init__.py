"""The parts of `python -m validation.benchmark`."""
