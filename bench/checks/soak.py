"""Kills, freezes and cuts off a cluster's workers at random while it queries and writes.

Every statement must succeed with the same answer, and nothing may be left behind. It makes network
interfaces, so run it in a namespace of its own:
unshare --map-root-user --net bench/checks/soak.py PELTON
"""

import argparse
import collections
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SCHEDULER = "10.0.0.1:7077"
CLUSTER = [
    f"--master=pelton://{SCHEDULER}",
    "--conf=cluster.single_task_bytes=1",
    "--conf=cluster.tasks=6",
]
WORKERS = 3
# A worker that is silent for longer is taken for lost, and joins again when it is back.
NOTICED_SECONDS = 10
TOTALS = "SELECT count(*), sum(id), sum(length(note)), count(DISTINCT part) FROM {}"
QUERIES = [
    "SELECT part, count(*), sum(id), max(note) FROM 'rows/' GROUP BY part ORDER BY part",
    "SELECT count(*), sum(b.part) FROM 'rows/' a JOIN 'rows/' b ON a.id = b.id * 3",
    "SELECT sum(id * (place % 7)) FROM "
    "(SELECT id, rank() OVER (PARTITION BY part ORDER BY note) AS place FROM 'rows/')",
]
WRITES = [
    "COPY (FROM 'rows/' ORDER BY note) TO 'written/' OPTIONS ('mode' 'overwrite')",
    "COPY (FROM 'rows/') TO 'written/' PARTITIONED BY (part) OPTIONS ('mode' 'overwrite')",
]


def ip(words: str, host: list[str] | None = None) -> None:
    subprocess.run([*(host or []), "ip", *words.split()], check=True)


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"error: gave up waiting until {what}")
        time.sleep(0.05)


class Worker:
    """A worker on a host of its own, which is a network namespace."""

    def __init__(self, pelton: str, number: int, stack: contextlib.ExitStack) -> None:
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert stack.enter_context(holder).stdout and holder.stdout and holder.stdout.readline()
        self.port = f"port{number}"
        host = ["nsenter", f"--target={holder.pid}", "--net"]
        ip(f"link add {self.port} type veth peer name cable netns {holder.pid}")
        ip(f"link set {self.port} master hub up")
        ip(f"address add 10.0.0.{number}/24 dev cable", host)
        ip("link set cable up", host)
        flags = ["--insecure", "--gpu=off", "--threads=1", "--memory=64M", "--conf=scratch=scratch"]
        self.command = [*host, pelton, "worker", CLUSTER[0], *flags]
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        stack.callback(self.stop)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def disturb(self, fault: str, seconds: float) -> None:
        if self.process.poll() is not None:
            sys.exit(f"error: a worker ended by itself, with status {self.process.returncode}")
        if fault == "kill":
            self.stop()
            self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        elif fault == "freeze":
            self.process.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            self.process.send_signal(signal.SIGCONT)
        else:
            ip(f"link set {self.port} down")
            time.sleep(seconds)
            ip(f"link set {self.port} up")

    def holds_scratch_files(self) -> bool:
        files = Path(f"/proc/{self.process.pid}/fd").iterdir()
        return any(Path("scratch").resolve() in file.resolve().parents for file in files)


class Client:
    def __init__(self, pelton: str) -> None:
        self.pelton = pelton

    def start(self, sql: str, *flags: str) -> subprocess.Popen[str]:
        command = [self.pelton, "sql", "--gpu=off", "--format=csv", *flags, "-e", sql]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(self, process: subprocess.Popen[str]) -> str:
        rows, messages = process.communicate(timeout=300)
        if process.returncode != 0:
            sys.exit(f"error: {process.args!r} failed: {messages}")
        return rows

    def run(self, sql: str, *flags: str) -> str:
        return self.finish(self.start(sql, *flags))


def strays() -> list[Path]:
    """What lies in the written table, other than its rows and its marker."""
    return [
        path
        for path in Path("written").rglob("*")
        if "_pelton" in path.parts
        or not (path.is_dir() or path.suffix == ".parquet" or path.name == "_SUCCESS")
    ]


def soak(client: Client, workers: list[Worker], faults: int, dice: random.Random) -> None:
    expected = {query: client.run(query) for query in QUERIES}
    totals = client.run(TOTALS.format("'rows/'"))
    everyone, seconds = f"--conf=cluster.min_workers={WORKERS}", {}
    for sql in [QUERIES[0], *QUERIES, *WRITES]:
        started = time.monotonic()
        client.run(sql, *CLUSTER, everyone)
        seconds[sql] = time.monotonic() - started
    done: collections.Counter[str] = collections.Counter()
    while done.total() < faults:
        sql = dice.choice(QUERIES + WRITES)
        process = client.start(sql, *CLUSTER)
        for _ in range(min(dice.randint(1, 3), faults - done.total())):
            time.sleep(dice.uniform(0, seconds[sql] / 2))
            if process.poll() is None:
                fault = dice.choice(["kill", "freeze", "cut"])
                length = NOTICED_SECONDS + 1 if dice.random() < 0.08 else dice.uniform(0.05, 0.5)
                dice.choice(workers).disturb(fault, length)
                done[fault] += 1
        rows = client.finish(process)
        if sql in WRITES:
            rows = client.run(TOTALS.format("'written/'"))
        if rows != expected.get(sql, totals):
            sys.exit(f"error: after {done.total()} faults, another answer for {sql}:\n{rows}")
        if strays():
            sys.exit(f"error: after {done.total()} faults, these are left: {strays()}")
    client.run(QUERIES[0], *CLUSTER, everyone)
    wait_until("all rows are dropped", lambda: not any(w.holds_scratch_files() for w in workers))
    if left := [*Path("scratch").iterdir(), *strays()]:
        sys.exit(f"error: these are left: {left}")
    print(f"Every answer is the same, and nothing is left, after {dict(done)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pelton", type=os.path.abspath)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    os.environ["PELTON_SETTINGS"] = os.devnull
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        Path("scratch").mkdir()
        client = Client(arguments.pelton)
        rows = "SELECT value AS id, md5(value::VARCHAR) AS note, value % 5 AS part FROM range({})"
        for _ in range(6):
            first = len(list(Path().glob("rows/*.parquet"))) * arguments.rows
            share = rows.format(f"{first}, {first + arguments.rows // 6}")
            client.run(f"COPY ({share}) TO 'rows/' OPTIONS ('mode' 'append')")
        for words in ["add hub type bridge", "set hub up", "set lo up"]:
            ip(f"link {words}")
        ip("address add 10.0.0.1/24 dev hub")
        command = [arguments.pelton, "scheduler", "--insecure", f"--listen={SCHEDULER}"]
        scheduler = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(scheduler.kill)
        workers = [Worker(arguments.pelton, 2 + number, stack) for number in range(WORKERS)]
        soak(client, workers, arguments.faults, random.Random(arguments.seed))


if __name__ == "__main__":
    main()
