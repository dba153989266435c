"""The validation harness: penalties, losses, solvers and backends against independent answers."""

from proxfit.harness.entry import validate
from proxfit.harness.report import Check, Report, Skip

__all__ = ["Check", "Report", "Skip", "validate"]
