"""The promise that lines will be in the log. A reply that has one waits for it."""

import threading
from collections.abc import Callable


class Receipt:
    """One stands for all the lines that one write takes, so that a slow disk is waited for once."""

    def __init__(self, hurry: Callable[[], None], patience: float, is_needed: bool) -> None:
        self.patience = patience  # seconds
        self.is_needed = is_needed  # or the reply goes out all the same
        self.is_kept = False
        self._hurry = hurry
        self._lock = threading.Lock()
        self._waiting: list[Callable[[], object]] | None = []

    def when_settled(self, callback: Callable[[], object]) -> None:
        """It may be called in any thread."""
        with self._lock:
            if self._waiting is not None:
                self._waiting.append(callback)
                self._hurry()
                return
        callback()

    def wait(self) -> None:
        settled = threading.Event()
        self.when_settled(settled.set)
        settled.wait(self.patience)

    def settle(self, is_kept: bool) -> None:
        with self._lock:
            self.is_kept = is_kept
            waiting = self._waiting or []
            self._waiting = None
        for callback in waiting:
            callback()
