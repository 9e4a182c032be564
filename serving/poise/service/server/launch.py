"""Run the service under gunicorn. What can fail at the start fails before any fork."""

import gc
import logging
import os
import signal
import socket
import tempfile
from typing import IO, Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from poise.errors import ServiceError
from poise.machine import cpu_count
from poise.service.core import Service
from poise.service.monitoring import logs
from poise.service.monitoring.shared_tally import SharedTally
from poise.service.options import Options
from poise.service.policies.registry import Registry
from poise.service.policies.shelf import Shelf
from poise.service.server.door import BACKLOG
from poise.service.server.worker import STOPPING, LoopWorker

log = logging.getLogger("poise")

_SECONDS_FOR_THE_LOG = 10


def serve(options: Options) -> None:
    logs.write_json("poise")
    _Master(_Application(options)).run()


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: Options) -> None:
        about = {"needs_key": options.key is not None, "origins": sorted(options.origins)}
        registry = Registry(options.policy, options.onnx_output, Shelf(_nameless_file()))
        self._service = Service(options, registry, SharedTally(_nameless_file()))
        self._workers = options.workers or cpu_count()
        listener = _listen(options)
        host = f"[{options.host}]" if ":" in options.host else options.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        self._bind = f"fd://{listener.detach()}"
        log.info("listening", extra={"url": url, "workers": self._workers, **about})
        super().__init__()

    def load_config(self) -> None:
        settings = {
            "bind": self._bind,
            "workers": self._workers,
            "worker_class": LoopWorker,
            "logger_class": _Logger,
            # For an empty file with no name. /dev/shm is writable even where the root is not.
            "worker_tmp_dir": "/dev/shm" if os.access("/dev/shm", os.W_OK) else None,
            "control_socket_disable": True,
            "graceful_timeout": self._service.options.request_timeout + _SECONDS_FOR_THE_LOG,
        }
        for name, value in settings.items():
            self.cfg.set(name, value)
        gc.freeze()  # the collector would copy, into each worker, the memory that they share
        gc.set_threshold(100_000)  # parsing a batch makes many lists, and no cycles

    def load(self) -> Service:
        self._service.registry.catch_up()
        return self._service


class _Master(Arbiter):  # type: ignore[misc]
    """Every signal that stops it lets the workers finish their requests and their logs."""

    def __init__(self, application: _Application) -> None:
        self._outlives_terminal = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN  # nohup
        super().__init__(application)

    def spawn_worker(self) -> Any:
        """A signal that came before the worker had its own handlers would be lost."""
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)
        try:
            return super().spawn_worker()
        finally:
            if os.getpid() == self.pid:  # workers leave through here too
                signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING)

    def handle_int(self) -> None:
        self.handle_term()

    def handle_quit(self) -> None:
        self.handle_term()

    def handle_hup(self) -> None:
        """Sent to the master alone, it replaces the workers. Sent to all, the terminal is gone."""
        workers = list(self.WORKERS.values())
        super().handle_hup()
        if any(worker.was_hung_up for worker in workers) and not self._outlives_terminal:
            self.handle_term()

    def handle_usr2(self) -> None:
        """gunicorn would start a second master, which could not have the port."""


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        self.cfg = cfg
        logs.write_json("gunicorn.error", logging.WARNING)


def _nameless_file() -> IO[bytes]:
    """For workers to share. It needs no room in a folder, and not even `kill -9` leaves it."""
    if hasattr(os, "memfd_create"):  # macOS lacks it, and so does conda's Python
        return os.fdopen(os.memfd_create("poise"), "r+b")
    return tempfile.TemporaryFile()


def _listen(options: Options) -> socket.socket:
    is_v6 = ":" in options.host
    try:
        return socket.create_server(
            (options.host, options.port),
            family=socket.AF_INET6 if is_v6 else socket.AF_INET,
            backlog=BACKLOG,
            dualstack_ipv6=options.host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise ServiceError(
            f"cannot listen on {options.host}:{options.port}: {reason}; see --host and --port"
        ) from None
