"""Runs against the outside: published tables, glmnet, peers and benchmarks."""
