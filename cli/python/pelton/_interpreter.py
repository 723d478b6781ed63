"""A process that runs users' functions for the engine, which is at the other end of its input.

Each message starts with its length in eight bytes. The engine sends a function's identifier, then
its pickle if this side answers that it lacks it, and then a batch of arguments. The answer is a
byte that says whether the call failed, and then a traceback or a batch of one column.
"""

import functools
import io
import linecache
import marshal
import os
import pickle
import socket
import sys
import traceback
from collections.abc import Callable
from types import CodeType

import cloudpickle
import pyarrow as pa

BatchFunction = Callable[[pa.RecordBatch], pa.Array]

KEPT_FUNCTIONS = 64


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file and the lines of code, so that a traceback shows them on any machine."""

    def reducer_override(self, value: object) -> object:
        if isinstance(value, CodeType):
            return load_code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        return super().reducer_override(value)


def load_code(marshalled: bytes, lines: list[str]) -> CodeType:
    code: CodeType = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = sum(map(len, lines)), None, lines, code.co_filename
    return code


def pack(function: BatchFunction) -> bytes:
    pickled = io.BytesIO()
    Pickler(pickled).dump(function)
    paths = [os.path.abspath(path) for path in sys.path]
    return pickle.dumps((sys.version_info[:2], paths, pickled.getvalue()))


def unpack(packed: bytes) -> BatchFunction:
    version, paths, pickled = pickle.loads(packed)
    if version != sys.version_info[:2]:
        raise RuntimeError(
            f"the function is from Python {version[0]}.{version[1]}, and {sys.executable} is "
            "another version. Name the right interpreter in PELTON_PYTHON"
        )
    sys.path += [path for path in paths if path not in sys.path]
    function: BatchFunction = pickle.loads(pickled)
    return function


def users_traceback(error: BaseException) -> str:
    frames, own = error.__traceback__, os.path.dirname(__file__) + os.sep
    while frames and frames.tb_frame.f_code.co_filename.startswith(own):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def call(function: Callable[[], BatchFunction], arguments: bytes) -> tuple[bool, memoryview]:
    try:
        result = pa.record_batch(
            [function()(pa.ipc.open_stream(arguments).read_next_batch())], [""]
        )
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, result.schema) as writer:
            writer.write(result)
        return False, memoryview(sink.getvalue())
    except BaseException as error:
        return True, memoryview(users_traceback(error).encode(errors="replace"))
    finally:
        sys.stdout.flush()


def serve() -> None:
    engine = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # The engine has an interpreter for each core.
    pa.set_cpu_count(1)
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    incoming = engine.makefile("rb")
    functions: dict[bytes, Callable[[], BatchFunction]] = {}

    def receive() -> bytes:
        return incoming.read(int.from_bytes(incoming.read(8), "little"))

    try:
        while identifier := receive():
            known = functions.pop(identifier, None)
            engine.sendall(bytes([known is None]))
            functions[identifier] = known or functools.cache(functools.partial(unpack, receive()))
            if len(functions) > KEPT_FUNCTIONS:
                del functions[next(iter(functions))]
            has_failed, answer = call(functions[identifier], receive())
            engine.sendall(bytes([has_failed]) + answer.nbytes.to_bytes(8, "little"))
            engine.sendall(answer)
    except ConnectionError:
        return
