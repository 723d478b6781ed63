"""Stands between clients and a server on loopback, so that a test can cut their connections.

It is a process of its own, since a driver can hold Python's lock while it connects.
"""

import contextlib
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def relay(listener: socket.socket, port: int) -> Iterator[None]:
    """Carries the listener's connections to a port, and cuts them all at the end."""
    command = [sys.executable, __file__, str(listener.fileno()), str(port)]
    with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
        try:
            yield
        finally:
            process.kill()


def carry(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)


def main(descriptor: int, port: int) -> None:
    listener = socket.socket(fileno=descriptor)
    while True:
        client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        for way in [(client, server), (server, client)]:
            threading.Thread(target=carry, args=way).start()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
