"""Work that is done again and again, apart from any request."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger("poise")

_EVERY_SECONDS = 0.2


class Chore:
    def __init__(self, job: Callable[[], None]) -> None:
        self._job = job
        self._due = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self._due = threading.Event()  # after a fork, the old one's lock may be held
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def hurry(self) -> None:
        self._due.set()

    def stop(self, patience: float) -> None:
        """It runs once more. One that hangs, on a disk say, is left behind after these seconds."""
        thread = self._thread
        self._thread = None
        self.hurry()
        if thread:
            thread.join(patience)

    def _repeat(self) -> None:
        is_wanted = True
        while is_wanted:
            self._due.wait(_EVERY_SECONDS)
            self._due.clear()
            is_wanted = self._thread is threading.current_thread()
            try:
                self._job()
            except Exception:
                log.exception("background work failed, and will be tried again")
