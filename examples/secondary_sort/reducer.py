#!/usr/bin/env python3
"""Each station's readings come warmest first, so its first line is its record."""

import itertools
import sys

readings = (line.rstrip("\n").split("\t") for line in sys.stdin)
for station, own in itertools.groupby(readings, key=lambda fields: fields[0]):
    _, degrees, date = next(own)
    print(f"{station}\t{degrees} on {date}")
