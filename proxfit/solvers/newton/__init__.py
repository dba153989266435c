"""The parts of the one proximal Newton method.

`engine` picks a *working set*, and has `method` solve the *subproblem* on it for a run of alphas.
Each Newton step minimises a quadratic *model* of the loss, plus the penalty. `plans` says which
model is cheapest, `models` builds it, and `setups` joins it to a subproblem.

Small problems run through all of this in one compiled call, in which `screening` picks the working
sets. Large ones run the same `method` from Python, between kernels and across threads.
"""
