"""Try another tool's file in a process of its own: it may crash onnxruntime, or never answer."""

import faulthandler
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from poise.errors import PolicyError
from poise.policy.model_file import ModelFile
from poise.policy.policy import Policy, refusing

SECONDS = 10.0
_BYTES_PER_SECOND = 10 << 20  # a larger file is given longer
_SPARE_BYTES = 1 << 30
_BYTES_PER_BYTE = 8  # of the file


class Taster:
    """Its process starts with the first file, and takes each further one until it is closed."""

    def __init__(self, onnx_output: str | None) -> None:
        self._output = onnx_output
        self._process: subprocess.Popen[bytes] | None = None

    def check(self, file: ModelFile) -> None:
        if not Path(sys.executable or "").name.lower().startswith("python"):
            return  # uWSGI and the like embed Python, and can start no other
        seconds = SECONDS + file.size // _BYTES_PER_SECOND
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # a signal to the service is no fault of the file's
        )
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((file, self._output, seconds), self._process.stdin)
            self._process.stdin.flush()
            problem = pickle.load(self._process.stdout)
        except (OSError, EOFError):
            self.close()
            problem = f"it crashed onnxruntime, or gave no answer within {seconds:g} s"
        if problem:
            raise PolicyError(problem)

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()
        self._process = None


def _taste(file: ModelFile, output: str | None, seconds: float) -> str | None:
    _limit_memory(_SPARE_BYTES + _BYTES_PER_BYTE * file.size)
    faulthandler.dump_traceback_later(seconds, exit=True)  # it needs no GIL
    try:
        with refusing():
            Policy(file, output)
    except PolicyError as error:
        return str(error)
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None


def _limit_memory(most: int) -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit holds already
            _, hard = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


if __name__ == "__main__":
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        pickle.dump(_taste(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()
