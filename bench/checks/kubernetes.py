"""Installs the Helm chart on a real API server, and runs the commands of the pods that it makes.

No kubelet, image or GPU takes part. It takes addresses and changes /etc/hosts, so run it as
unshare --map-root-user --net --mount bench/checks/kubernetes.py PELTON FOLDER
with Kubernetes, Helm and etcd on PATH.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

CHART = Path(__file__).resolve().parents[2] / "examples/kubernetes/chart"
SERVERS = [
    "etcd --data-dir=etcd",
    "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certificates"
    " --bind-address=127.0.0.1 --advertise-address=10.0.0.1 --token-auth-file=tokens"
    " --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
    " --service-account-issuer=https://localhost --service-cluster-ip-range=10.1.0.0/24",
]
CONTROLLERS = "kube-controller-manager --kubeconfig=config --leader-elect=false --secure-port=0"
CONFIGURATION = [
    "set-cluster own --server=https://127.0.0.1:6443 --insecure-skip-tls-verify",
    "set-credentials own --token=for-this-check",
    "set-context own --cluster=own --user=own --namespace=jobs",
    "use-context own",
]
QUERY = "EXPLAIN ANALYZE VERBOSE SELECT value % 3 AS k, count(*) FROM range(9) GROUP BY k"


def run(command: str, *more: str) -> str:
    return subprocess.check_output([*command.split(), *more], text=True)


def succeeds(command: list[str], **variables: str) -> bool:
    return not subprocess.run(command, env=os.environ | variables, capture_output=True).returncode


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"error: {what} did not happen")
        time.sleep(0.5)


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    with open("log", "a") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def start_kubernetes(stack: contextlib.ExitStack) -> None:
    run("ip link set lo up")
    run("ip address add 10.0.0.1/24 dev lo")
    run("openssl genrsa -out accounts.key 2048")
    Path("tokens").write_text("for-this-check,own,own,system:masters\n")
    for line in CONFIGURATION:
        run(f"kubectl config {line}")
    for server in SERVERS:
        stack.enter_context(running(server.split()))
    wait_until("the server's start", lambda: succeeds(["kubectl", "get", "--raw=/readyz"]))
    stack.enter_context(running(CONTROLLERS.split()))


def pods() -> list[Any]:
    return list(json.loads(run("kubectl get pods --output=json"))["items"])


def install() -> str:
    """Gives the master that the chart's notes name."""
    run("kubectl create namespace jobs")
    run("kubectl label namespace jobs pod-security.kubernetes.io/enforce=restricted")
    run("pelton certificates --output keys")
    run("kubectl create secret generic pelton-keys --from-file=keys")
    values = "--set=image=pelton,workers.count=2,workers.settings.memory=1G"
    run(f"helm lint --strict {values}", str(CHART))
    notes = run(f"helm install own {values}", str(CHART))
    wait_until("the making of four pods", lambda: len(pods()) == 4)
    return next(word for word in notes.split() if word.startswith("pelton://"))


def start_pod(pod: Any, address: str, stack: contextlib.ExitStack) -> subprocess.Popen[bytes]:
    """Runs its command with folders for its volumes, and waits for both of its health checks."""
    (container,) = pod["spec"]["containers"]

    def here(word: str) -> str:
        for volume in container["volumeMounts"]:
            folder = Path("keys" if volume["name"] == "keys" else pod["metadata"]["name"])
            folder.mkdir(exist_ok=True)
            word = word.replace(volume["mountPath"], str(folder))
        return word.replace("$(POD_IP)", address)

    def is_healthy(probe: Any) -> bool:
        if "exec" in probe:
            return succeeds([here(word) for word in probe["exec"]["command"]], POD_IP=address)
        with socket.socket() as connection:
            return not connection.connect_ex((address, probe["tcpSocket"]["port"]))

    probes = [container["readinessProbe"], container["livenessProbe"]]
    assert not any(map(is_healthy, probes))
    process = stack.enter_context(running(["pelton", *map(here, container["args"])]))
    wait_until(f"the start of {pod['metadata']['name']}", lambda: all(map(is_healthy, probes)))
    return process


def main() -> None:
    pelton, folder = (Path(word).resolve() for word in sys.argv[1:])
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/pelton").symlink_to(pelton)
    os.chdir(folder)
    os.environ.update(KUBECONFIG=str(folder / "config"), HOME=str(folder))
    os.environ["PATH"] = f"{folder}/bin:{os.environ['PATH']}"
    with contextlib.ExitStack() as stack:
        start_kubernetes(stack)
        master = install()
        made = {f"10.0.0.{at + 2}": pod for at, pod in enumerate(pods())}
        hosts = [
            f"{address} {spec['hostname']}.{spec['subdomain']}.jobs.svc\n"
            for address, pod in made.items()
            if "hostname" in (spec := pod["spec"])
        ]
        Path("hosts").write_text("".join(hosts))
        run("mount --bind hosts /etc/hosts")
        requests = [pod["spec"]["containers"][0]["resources"]["requests"] for pod in made.values()]
        assert [own.get("nvidia.com/gpu") for own in requests] == [None, None, "1", "1"]

        first_scheduler, *_ = [start_pod(pod, address, stack) for address, pod in made.items()]
        client = f"pelton sql --master={master} --tls=keys --conf=cluster.min_workers=2"
        for _ in range(2):
            plan = run(client, "--conf=cluster.single_task_bytes=1", "-e", QUERY)
            assert "Stage 1: tasks=2" in plan, plan
            first_scheduler.kill()
    print("The chart's pods are admitted, and their commands answer with either scheduler")


main()
