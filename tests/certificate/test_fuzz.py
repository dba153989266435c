"""A slice of the search in validation/fuzz.py, and the seeds that once found a fault."""

import pytest

from proxfit.certificate import criterion
from validation import fuzz
from validation.draws import twist_of

FOUND = {
    8: "an objective that fades to zero",
    12: "a multinomial row that is sure of its class",
    179: "a multinomial penalty below the gradient's rounding error",
    209: "overflow in a trial step",
    330: "a line search that stops short of a hinge",
    542: "a group penalty too badly conditioned for proximal steps alone",
    583: "a warm-up that already ends at the optimum",
    982: "a constant column under a standardised group penalty",
    1223: "a score that rounds onto the flat side of a hinge",
    1848: "overflow on the way to a path's first point",
    3384: "an extrapolation of sweeps that have diverged",
    7929: "the rounding of a wild point that borrows an earlier point's bound",
    8326: "a rounding-level pull along a direction that separates the classes",
    8590: "the same, on standardised columns",
    6864: "an offset that rounds a large y",
    7497: "the same under the squared loss",
    15946: "offsets that fit perfectly by themselves",
    16423: "a constant y under bounds that exclude zero",
    20736: "a huge intercept that all the classes share",
    24082: "a rounding-level gradient on constant columns that have no penalty",
    29086: "a predicted step along a free column whose rows have no curvature left",
}


@pytest.mark.parametrize("seed", FOUND, ids=FOUND.values())
def test_past_faults(seed):
    assert fuzz.trial(seed) == (True, [])


UNPROVABLE = {
    20965: "scores whose rounding dwarfs Huber's delta",
    21603: "large scores that a softmax's classes share",
    21717: "near copies that differ only on light rows",
    22797: "unpenalised near copies whose difference nearly separates the classes",
    22838: "light rows on the linear part of the loss, beside heavy ones fitted to rounding",
    24645: "the same with counts of zero",
    28609: "an intercept whose rounding spoils the stationarity under SCAD",
}


@pytest.mark.parametrize("seed", UNPROVABLE, ids=UNPROVABLE.values())
def test_what_cannot_be_proven_is_not_claimed(seed):
    assert fuzz.trial(seed)[1] == []


@pytest.mark.parametrize("seed", [1802, 9676, 20463])
def test_a_fit_whose_weight_lies_where_the_loss_is_flat_claims_nothing_false(seed):
    assert fuzz.trial(seed)[1] == []


@pytest.mark.parametrize("first", range(10_000, 10_150, 50))
def test_no_false_certificate(first):
    trials = {seed: fuzz.trial(seed) for seed in range(first, first + 50)}
    assert {seed: faults for seed, (_, faults) in trials.items() if faults} == {}
    assert sum(converged for converged, _ in trials.values()) >= 49


def test_no_false_certificate_on_many_columns():
    assert not any(fuzz.trial(seed, reference=False)[1] for seed in range(31_000, 31_012))


def test_the_search_catches_a_gap_that_is_too_small(monkeypatch):
    honest = criterion.duality_gap
    monkeypatch.setattr(criterion, "duality_gap", lambda *a, **k: honest(*a, **k) / 4)
    assert any(fuzz.trial(seed, reference=False)[1] for seed in range(10))


def test_the_search_catches_a_tolerance_that_outliers_inflate(monkeypatch):
    # The engine aims for the right tolerance by itself, so it is the other solvers that stop early.
    monkeypatch.setattr(criterion.Criterion, "allowed", lambda _, point, value: 1e-6 * abs(value))
    seeds = [seed for seed in range(20_000, 20_120) if twist_of(seed) == "outlying_targets"]
    faults = [fault for seed in seeds for fault in fuzz.trial(seed, reference=False)[1]]
    assert any(fault.startswith("false converged") for fault in faults)
