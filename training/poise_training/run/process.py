"""What a run changes in the process that it is in, and puts back."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import onnxruntime
import torch

from poise.errors import UsageError
from poise.machine import cpu_count
from poise_training.agent.network import pictures_in
from poise_training.problem import Problem
from poise_training.settings import Settings

_EMPTY_MODEL = '<ir_version: 8, opset_import: ["": 17]> nothing (float x) => (float x) {}'


def device_for(problem: Problem, settings: Settings) -> torch.device:
    if settings.device == "auto":
        # On a small network, launching kernels costs more than the CPU's whole update.
        worth_it = bool(pictures_in(problem))
        return torch.device("cuda" if worth_it and torch.cuda.is_available() else "cpu")
    device = torch.device(settings.device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(f"device is {device}, but torch finds {torch.cuda.device_count()} GPUs")
    return device


@contextmanager
def torch_threads(problem: Problem, settings: Settings) -> Iterator[None]:
    before = torch.get_num_threads()
    is_large = (problem.window or problem.states).size > 4096
    torch.set_num_threads(settings.threads or (cpu_count() if is_large else 1))
    _flush_denormals()
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def _flush_denormals() -> None:
    """A dead unit's moments decay into numbers that are slow to use.

    A process's first onnxruntime session turns the flushing off, so an empty one goes first.
    """
    empty = onnx.parser.parse_model(_EMPTY_MODEL)
    onnxruntime.InferenceSession(empty.SerializeToString(), providers=["CPUExecutionProvider"])
    torch.set_flush_denormal(True)


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """Unless the program has a handler of its own."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
