"""A slice of the search in validation/fuzz.py, and the seeds that once found a fault."""

import pytest

from proxfit import certificate
from validation import fuzz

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
    7929: "the rounding of a wild point that borrows an earlier point's bound",
    8326: "a rounding-level pull along a direction that separates the classes",
    8590: "the same, on standardised columns",
    15946: "offsets that fit perfectly by themselves",
    16423: "a constant y under bounds that exclude zero",
}


@pytest.mark.parametrize("seed", FOUND, ids=FOUND.values())
def test_past_faults(seed):
    assert fuzz.trial(seed) == (True, [])


@pytest.mark.parametrize("first", range(100_000, 100_200, 50))
def test_no_false_certificate(first):
    trials = {seed: fuzz.trial(seed) for seed in range(first, first + 50)}
    assert {seed: faults for seed, (_, faults) in trials.items() if faults} == {}
    assert sum(converged for converged, _ in trials.values()) >= 49


def test_the_search_catches_a_gap_that_is_too_small(monkeypatch):
    honest = certificate.duality_gap
    monkeypatch.setattr(certificate, "duality_gap", lambda *a, **k: honest(*a, **k) / 4)
    assert any(fuzz.trial(seed, reference=False)[1] for seed in range(10))
