"""`python -m proxfit`."""

from proxfit.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
