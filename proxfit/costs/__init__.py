"""Cost-sensitive classification: models, penalty and metrics for decisions with a price."""

from proxfit.costs.penalty import ElasticNetPenalty, objective_scale_from_costs

__all__ = ["ElasticNetPenalty", "objective_scale_from_costs"]
