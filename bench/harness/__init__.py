"""Runs engines side by side, compares their answers and reports their times."""

import os

# No command that this starts may take up the settings, and with them the catalog, of its user.
os.environ["PELTON_SETTINGS"] = os.devnull
