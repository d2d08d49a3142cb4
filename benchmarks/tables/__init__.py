"""The tabular estimators against their peers, on real tables."""
