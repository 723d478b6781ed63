"""Turns measurements into Markdown tables, and checks that the engines' answers agree."""

import itertools
from collections import defaultdict

from harness.answers import difference
from harness.engines import is_pelton
from harness.results import ALONE, SET_UP, Measurement, Results

OFF, AUTO = "pelton --gpu off", "pelton --gpu auto"
CLUSTER, SPARK = f"{OFF} --master local-cluster[2]", "spark"

Times = dict[str, dict[int, float]]
"""Seconds, by engine and query."""


def report(results: Results) -> bool:
    """Prints every table that there are measurements for. Returns whether all went well."""
    print("", *results.machines, sep="\n")
    everything = results.measurements()
    all_well = True
    for workload in dict.fromkeys(m.workload for m in everything):
        measurements = [m for m in everything if m.workload == workload]
        measurements.sort(key=lambda m: not is_pelton(m.engine))
        failed = {(m.engine, m.query) for m in measurements if m.error}
        timed = [m for m in measurements if (m.engine, m.query) not in failed]
        _ratios(f"{workload}: first pass", _best([m for m in timed if m.pass_number == 0]))
        _ratios(f"{workload}: hot", _best(_shared_hot_passes(timed)))
        _alone(workload, _best([m for m in timed if m.pass_number == ALONE]))
        _cluster(workload, timed)
        _resident(workload, measurements)
        for engine in dict.fromkeys(m.engine for m in timed if m.metrics):
            _split(f"{workload}: {engine}", [m for m in timed if m.metrics and m.engine == engine])
        all_well &= _check(workload, measurements)
    return all_well


def _shared_hot_passes(measurements: list[Measurement]) -> list[Measurement]:
    """Parameters change a query's cost, so only passes that every hot engine ran are compared."""
    hot = [m for m in measurements if m.pass_number > 0]
    texts: dict[int, dict[str, set[tuple[int, str]]]] = defaultdict(lambda: defaultdict(set))
    for m in hot:
        texts[m.query][m.engine].add((m.pass_number, m.text_digest))
    shared = {query: set.intersection(*ran.values()) for query, ran in texts.items()}
    return [m for m in hot if (m.pass_number, m.text_digest) in shared[m.query]]


def _best(measurements: list[Measurement]) -> Times:
    times: Times = defaultdict(dict)
    for m in measurements:
        times[m.engine][m.query] = min(m.seconds, times[m.engine].get(m.query, m.seconds))
    return times


def _ratios(title: str, times: Times) -> None:
    if not times:
        return
    subject, *others = times

    def row(label: str, queries: list[int]) -> list[str]:
        sums = {e: sum(t[q] for q in queries) for e, t in times.items() if t.keys() >= set(queries)}
        cells = [label, _millis(sums.get(subject))]
        for other in others:
            known = other in sums and subject in sums
            cells += [
                _millis(sums.get(other)),
                f"{sums[other] / sums[subject]:.2f}" if known else "-",
            ]
        return cells

    queries = sorted({query for t in times.values() for query in t} - {SET_UP})
    shared = [query for query in queries if all(query in t for t in times.values())]
    rows = [row(f"Q{query}", [query]) for query in queries]
    if shared:
        rows.append(row(f"sum of {len(shared)}", shared))
    if shared and SET_UP in times[subject]:
        rows += [row("set-up", [SET_UP]), row("with set-up", [SET_UP, *shared])]
    header = ["", subject, *itertools.chain.from_iterable((other, "ratio") for other in others)]
    _table(f"{title}, in ms", header, rows)


def _alone(workload: str, times: Times) -> None:
    if times.keys() != {OFF, AUTO}:
        return _ratios(f"{workload}: one query in a new process", times)
    rows = []
    for query in sorted(times[OFF].keys() & times[AUTO].keys()):
        off, auto = times[OFF][query], times[AUTO][query]
        verdict = "yes" if auto <= 1.1 * off + 0.050 else "NO"
        rows.append([f"Q{query}", _millis(off), _millis(auto), f"{auto / off:.2f}", verdict])
    if rows:
        header = ["", "off", "auto", "auto / off", "within 1.1 times + 50 ms"]
        _table(f"{workload}: one query in a new process, in ms", header, rows)


def _cluster(workload: str, measurements: list[Measurement]) -> None:
    first = [m for m in measurements if m.pass_number == 0 and m.query != SET_UP]
    rows = []
    for label, times in ("first", _best(first)), ("hot", _best(_shared_hot_passes(measurements))):
        queries = times[CLUSTER].keys() & times[OFF].keys() & times[SPARK].keys()
        if queries:
            cluster, local, spark = (
                sum(times[e][q] for q in queries) for e in (CLUSTER, OFF, SPARK)
            )
            ratios = f"{cluster / local:.2f}", f"{spark / cluster:.2f}"
            verdict = "yes" if cluster <= 2.5 * local and 4 * cluster <= spark else "NO"
            rows.append([f"{label}, {len(queries)} queries", *ratios, verdict])
    if rows:
        header = ["", "cluster / local", "Spark / cluster", "at most 2.5, and at least 4"]
        _table(f"{workload}: two workers on this host", header, rows)


def peak_resident(measurements: list[Measurement]) -> dict[str, int]:
    """Bytes, by engine."""
    peaks: dict[str, int] = {}
    for m in measurements:
        if m.resident:
            peaks[m.engine] = max(m.resident, peaks.get(m.engine, 0))
    return peaks


def _resident(workload: str, measurements: list[Measurement]) -> None:
    rows = [[engine, f"{peak / 1e6:.0f}"] for engine, peak in peak_resident(measurements).items()]
    if rows:
        _table(f"{workload}: peak resident memory, child processes included", ["", "MB"], rows)


def _split(title: str, measurements: list[Measurement]) -> None:
    def row(label: str, parts: list[Measurement]) -> list[str]:
        hot, planning = sum(m.seconds for m in parts), sum(m.planning or 0 for m in parts)
        total = {name: sum(m.metrics[name] for m in parts) for name in parts[0].metrics}
        kernels = total["kernel_time"]
        times = map(_millis, [hot, planning, kernels, hot - planning - kernels])
        return [label, *times, f"{total['launches']:.0f}", f"{total['bytes_uploaded'] / 1e6:.1f}"]

    rows = [row(f"Q{m.query}", [m]) for m in sorted(measurements, key=lambda m: m.query)]
    header = ["", "hot", "planning", "kernels", "rest", "launches", "MB uploaded"]
    _table(f"{title}, in ms", header, [*rows, row("sum", measurements)])


def _check(workload: str, measurements: list[Measurement]) -> bool:
    problems = [f"FAILED {describe(m)}: {m.error}" for m in measurements if m.error]
    by_text = defaultdict(list)
    for m in measurements:
        if m.answer:
            by_text[m.text_digest].append((m, m.answer))
    agreed = empty = unchecked = 0
    for answers in by_text.values():
        reference, expected = answers[-1]
        differences = [
            f"DIFFERENT {describe(m)} against {reference.engine}: {found}"
            for m, answer in answers[:-1]
            if (found := difference(answer, expected))
        ]
        problems += differences
        if len({m.engine for m, _ in answers}) == 1:
            unchecked += 1
        elif not differences:
            agreed += 1
            empty += expected.count == 0
    print(
        f"\n{workload}: of {len(by_text)} query texts, the engines agree on {agreed} "
        f"({empty} with no rows), and {unchecked} are unchecked since only one engine ran them",
        *problems,
        sep="\n",
    )
    return not problems


def describe(m: Measurement) -> str:
    if m.query == SET_UP:
        return f"{m.engine}, set-up"
    return f"{m.engine}, Q{m.query} " + (
        "alone" if m.pass_number == ALONE else f"pass {m.pass_number}"
    )


def _millis(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1000:.1f}"


def _table(title: str, header: list[str], rows: list[list[str]]) -> None:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + ":" for width in widths]
    print(f"\n{title}\n")
    for row in [header, rule, *rows]:
        print("|", " | ".join(map(str.rjust, row, widths)), "|")
