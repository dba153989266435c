"""The CVXPY reference: each objective written again from the mathematics, and solved by Clarabel.

It reads the settings of a loss or a penalty but calls none of its formulas, so agreement with the
other solvers is evidence about both.
"""

from proxfit.reference.clarabel import Stalled
from proxfit.reference.formulation import Formulation, formulate
from proxfit.reference.limits import LIMITS, refusal, unwritable
from proxfit.reference.losses import loss_expression
from proxfit.reference.oracles import penalty_prox, penalty_value, sparse_optimum, too_many_supports
from proxfit.reference.penalties import Coefficients, has_expression, penalty_expression
from proxfit.reference.solving import answers

__all__ = [
    "LIMITS",
    "Coefficients",
    "Formulation",
    "Stalled",
    "answers",
    "formulate",
    "has_expression",
    "loss_expression",
    "penalty_expression",
    "penalty_prox",
    "penalty_value",
    "refusal",
    "sparse_optimum",
    "too_many_supports",
    "unwritable",
]
