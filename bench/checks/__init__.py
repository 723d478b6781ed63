"""Slow checks of correctness, which `scripts/acceptance` runs."""
