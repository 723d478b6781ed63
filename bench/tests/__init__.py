"""Tests of Pelton through other clients, and of the harness. `scripts/test` runs them."""
