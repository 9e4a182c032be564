"""Run the service under gunicorn. What can fail at the start fails before any fork."""

import gc
import logging
import os
import shutil
import signal
import socket
import tempfile
from pathlib import Path
from typing import Any, ClassVar

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from uvicorn_worker import UvicornWorker

from poise.errors import ServiceError
from poise.machine import cpu_count
from poise.service.monitoring import decision_log, logs
from poise.service.options import Options
from poise.service.registry import Registry

log = logging.getLogger("poise")


def serve(options: Options) -> None:
    logs.write_json("poise")
    # /dev/shm is writable even where the root is not.
    scratch = tempfile.mkdtemp(
        prefix="poise-", dir="/dev/shm" if Path("/dev/shm").is_dir() else None
    )
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch  # read when prometheus_client is imported
    master = os.getpid()
    try:
        _Gunicorn(options, Path(scratch)).run()
    finally:
        if os.getpid() == master:  # workers leave through here too
            shutil.rmtree(scratch, ignore_errors=True)


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: Options, scratch: Path) -> None:
        self.options, self._scratch = options, scratch
        guarded, origins = options.key is not None, sorted(options.origins)
        if options.decision_log:
            decision_log.prepare(options.decision_log)
        self._registry = Registry(options.policy, options.onnx_output, scratch)
        listener, self._workers = _listen(options), options.workers or cpu_count()
        host = f"[{options.host}]" if ":" in options.host else options.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        self._bind = f"fd://{listener.detach()}"
        about = {"url": url, "workers": self._workers, "needs_key": guarded, "origins": origins}
        log.info("listening", extra=about)
        super().__init__()

    def load_config(self) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        from poise.service.server.connection import Connection
        from poise.service.server.stream import StreamConnection

        _Worker.CONFIG_KWARGS |= {
            "http": Connection,
            "ws": StreamConnection,
            "ws_max_size": self.options.max_json_bytes,
        }
        settings = {
            "bind": self._bind,
            "workers": self._workers,
            "worker_class": _Worker,
            "logger_class": _Logger,
            "worker_tmp_dir": str(self._scratch),
            "control_socket_disable": True,
            "graceful_timeout": self.options.request_timeout,
            "child_exit": lambda _master, worker: mark_process_dead(worker.pid),
        }
        for name, value in settings.items():
            self.cfg.set(name, value)
        gc.freeze()  # the collector would copy, into each worker, the memory that they share
        gc.set_threshold(100_000)  # parsing a batch makes many lists, and no cycles

    def load(self) -> Any:
        from prometheus_client import values

        from poise.service.core import Service
        from poise.service.server.front import Front

        pid = os.getpid()  # a worker never forks, so spare each count a system call
        values.ValueClass = values.MultiProcessValue(lambda: pid)
        self._registry.catch_up()
        return Front(Service(self.options, self._registry))


class _Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "loop": "uvloop",
        "interface": "asgi3",
        "lifespan": "on",
        "ws_per_message_deflate": False,
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "timeout_notify": 1,
    }

    async def callback_notify(self) -> None:
        self.notify()
        if os.getppid() != self.ppid:  # the master was killed
            signal.raise_signal(signal.SIGTERM)


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        self.cfg = cfg
        logs.write_json("gunicorn.error", logging.WARNING)


def _listen(options: Options) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        return socket.create_server((options.host, options.port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise ServiceError(
            f"cannot listen on {options.host}:{options.port}: {reason}; see --host and --port"
        ) from None
