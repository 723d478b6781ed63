#!/usr/bin/env python3
"""From lines of `station,date,degrees` to a key of the station and the degrees."""

import sys

for line in sys.stdin:
    try:
        station, date, degrees = line.strip().split(",")
        print(f"{station}\t{float(degrees):.1f}\t{date}")
    except ValueError:
        print("reporter:counter:Readings,Unreadable,1", file=sys.stderr)
