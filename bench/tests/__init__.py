"""Tests of Pelton through other clients, and of the harness. `scripts/test` runs them."""

import os

# No command that this starts may take up the settings, and with them the catalog, of its user.
os.environ["PELTON_SETTINGS"] = os.devnull
