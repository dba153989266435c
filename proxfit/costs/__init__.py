"""Cost-sensitive classification: models, penalty and metrics for decisions with a price."""

from proxfit.costs.classifier import CostSensitiveClassifier
from proxfit.costs.cv import CostSensitiveClassifierCV
from proxfit.costs.metrics import savings, savings_curve, savings_scorer, total_cost
from proxfit.costs.penalty import ElasticNetPenalty, objective_scale_from_costs
from proxfit.costs.plot import plot_savings

__all__ = [
    "CostSensitiveClassifier",
    "CostSensitiveClassifierCV",
    "ElasticNetPenalty",
    "objective_scale_from_costs",
    "plot_savings",
    "savings",
    "savings_curve",
    "savings_scorer",
    "total_cost",
]
