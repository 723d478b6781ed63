"""Draws the README's chart: chart.py RESULTS.json > docs/tpch.svg. It shows the second pass."""

import sys
from pathlib import Path

from harness.results import SET_UP, Results

LEFT, TOP, STEP, HEIGHT = 16, 64, 33, 170


def draw(results: Results) -> str:
    second = [m for m in results.measurements() if m.pass_number == 1 and m.query != SET_UP]
    ours, theirs = (
        {m.query: m.seconds for m in second if m.engine == engine}
        for engine in ("pelton", "duckdb")
    )
    ratios = {query: theirs[query] / ours[query] for query in sorted(ours)}
    own, peer, floor = sum(ours.values()), sum(theirs.values()), TOP + HEIGHT
    scale = second[0].workload.split()[-1]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * LEFT + STEP * len(ratios)}" '
        f'height="{floor + 28}" font-family="sans-serif" font-size="11" fill="#24292f">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="14" font-weight="bold">'
        f"Times as fast as DuckDB, on each TPC-H query at scale {scale}</text>",
        f'<text x="{LEFT}" y="39">Both with their data in memory. '
        f"All {len(ratios)} take {own:.2f} s, against {peer:.1f} s.</text>",
    ]
    for at, (query, ratio) in enumerate(ratios.items()):
        middle, top = (
            LEFT + STEP * at + STEP // 2,
            floor - round(HEIGHT * ratio / max(ratios.values())),
        )
        parts += [
            f'<rect x="{middle - 12}" y="{top}" width="24" height="{floor - top}" fill="#1c7c45"/>',
            f'<text x="{middle}" y="{top - 4}" text-anchor="middle">{ratio:.0f}</text>',
            f'<text x="{middle}" y="{floor + 15}" text-anchor="middle">Q{query}</text>',
        ]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    measured = Results()
    measured.merge(Path(sys.argv[1]))
    print(draw(measured))
