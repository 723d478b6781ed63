"""Runs engines side by side, compares their answers and reports their times."""
