"""How much longer a job takes when one of its workers runs at a tenth of its speed."""

import argparse
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness.server import daemon

PERIOD_SECONDS = 0.05
SLOWDOWN = 10
JOB = """
SELECT o_orderpriority, count(*), sum(l_extendedprice), max(md5(l_comment))
FROM 'lineitem/' JOIN 'orders/' ON l_orderkey = o_orderkey GROUP BY 1 ORDER BY 1"""


@contextlib.contextmanager
def slowed(process: subprocess.Popen[str]) -> Iterator[None]:
    has_ended = threading.Event()

    def interrupt() -> None:
        while not has_ended.wait(PERIOD_SECONDS / SLOWDOWN):
            process.send_signal(signal.SIGSTOP)
            time.sleep(PERIOD_SECONDS * (1 - 1 / SLOWDOWN))
            process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def run_job(options: argparse.Namespace, is_slowed: bool, speculates: bool) -> tuple[float, str]:
    """On a new cluster, which has cached nothing and knows nothing of its workers."""
    pelton, threads = options.pelton, max(1, len(os.sched_getaffinity(0)) // options.workers)
    with contextlib.ExitStack() as stack:
        _, lines = stack.enter_context(daemon(pelton, "scheduler", "--listen=127.0.0.1:0"))
        master = f"--master={next(lines).split()[-1]}"
        flags = ["worker", master, "--gpu=off", f"--threads={threads}"]
        workers = [stack.enter_context(daemon(pelton, *flags))[0] for _ in range(options.workers)]
        for _ in workers:
            next(line for line in lines if "has joined" in line)
        if is_slowed:
            stack.enter_context(slowed(workers[0]))
        settings = [f"--conf={own}" for own in [*options.conf, f"cluster.speculation={speculates}"]]
        client = [pelton, "sql", master, *settings, "-e", JOB]
        start = time.monotonic()
        answer = subprocess.check_output(client, cwd=options.data, text=True)
        return time.monotonic() - start, answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pelton", type=os.path.abspath)
    parser.add_argument("--data", type=Path, required=True, help="from `pelton gen tpch`")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--conf", action="append", default=[], help="a setting of the job")
    options = parser.parse_args()
    cases = {
        "As usual": (False, True),
        "With a slow worker": (True, True),
        "The same without speculation": (True, False),
    }
    times: list[float] = []
    answers: set[str] = set()
    for name, (is_slowed, speculates) in cases.items():
        count = options.runs if speculates else 1
        runs = [run_job(options, is_slowed, speculates) for _ in range(count)]
        answers.update(answer for _, answer in runs)
        times.append(statistics.median(seconds for seconds, _ in runs))
        print(f"{name}: {times[-1]:.2f} s, or {times[-1] / times[0]:.2f} times", flush=True)
    if len(answers) > 1:
        sys.exit("error: the answers differ")
    if times[1] > 2 * times[0]:
        sys.exit("error: the slow worker more than doubles the time")


if __name__ == "__main__":
    main()
