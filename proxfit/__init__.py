"""Elastic-net models and ensemble pruning by proximal solvers, each convex answer with a proof."""

# These two cannot load once the main thread has ended, and a fit may outlive it.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, so that a program loads only the parts that it calls.
_HOMES = {
    "Certificate": "certificate",
    "CostSensitiveClassifier": "costs",
    "CostSensitiveClassifierCV": "costs",
    "ElasticNet": "penalties",
    "ElasticNetClassifier": "estimators",
    "ElasticNetClassifierCV": "estimators",
    "ElasticNetCox": "estimators",
    "ElasticNetCoxCV": "estimators",
    "ElasticNetPenalty": "costs",
    "ElasticNetRegressor": "estimators",
    "ElasticNetRegressorCV": "estimators",
    "GroupElasticNet": "penalties",
    "Path": "paths",
    "Problem": "problem",
    "Report": "harness",
    "Result": "result",
    "Stability": "estimators",
    "Study": "studies",
    "certify": "certificate",
    "compare": "studies",
    "from_json": "estimators",
    "objective_scale_from_costs": "costs",
    "path": "paths",
    "solve": "solvers",
    "stability_selection": "estimators",
    "validate": "harness",
}
_MODULES = {"losses", "plots", "pruning", "reference", *_HOMES.values()}
__all__ = [
    "Certificate",
    "CostSensitiveClassifier",
    "CostSensitiveClassifierCV",
    "ElasticNet",
    "ElasticNetClassifier",
    "ElasticNetClassifierCV",
    "ElasticNetCox",
    "ElasticNetCoxCV",
    "ElasticNetPenalty",
    "ElasticNetRegressor",
    "ElasticNetRegressorCV",
    "GroupElasticNet",
    "Path",
    "Problem",
    "Report",
    "Result",
    "Stability",
    "Study",
    "certify",
    "compare",
    "from_json",
    "objective_scale_from_costs",
    "path",
    "solve",
    "stability_selection",
    "validate",
]

if TYPE_CHECKING:
    from proxfit.certificate import Certificate, certify
    from proxfit.costs import (
        CostSensitiveClassifier,
        CostSensitiveClassifierCV,
        ElasticNetPenalty,
        objective_scale_from_costs,
    )
    from proxfit.estimators import (
        ElasticNetClassifier,
        ElasticNetClassifierCV,
        ElasticNetCox,
        ElasticNetCoxCV,
        ElasticNetRegressor,
        ElasticNetRegressorCV,
        Stability,
        from_json,
        stability_selection,
    )
    from proxfit.harness import Report, validate
    from proxfit.paths import Path, path
    from proxfit.penalties import ElasticNet, GroupElasticNet
    from proxfit.problem import Problem
    from proxfit.result import Result
    from proxfit.solvers import solve
    from proxfit.studies import Study, compare


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        found = globals()[name] = getattr(import_module(f"proxfit.{_HOMES[name]}"), name)
        return found
    if name in _MODULES:
        return import_module(f"proxfit.{name}")
    raise AttributeError(f"module 'proxfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
