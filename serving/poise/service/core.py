"""The service's parts, put together. A handler is given this, and takes what it needs."""

import os
import threading

from poise.service.access import Access
from poise.service.accounts import Accounts
from poise.service.chores import Chore
from poise.service.limits import Limits
from poise.service.monitoring.tally import Tally
from poise.service.options import Options
from poise.service.policies.registry import Registry


class Service:
    def __init__(self, options: Options, registry: Registry, tally: Tally) -> None:
        self.options = options
        self.registry = registry
        self.access = Access(options.key, options.origins)
        self.limits = Limits(options)
        self.accounts = Accounts(options, tally)
        self._following = Chore(self._follow)
        self._starting = threading.Lock()
        self._running_in: int | None = None

    def start(self) -> None:
        """Unless it runs in this process already. Threads do not survive a fork."""
        with self._starting:
            if self._running_in != os.getpid():
                self._running_in = os.getpid()
                self.accounts.start()
                self.accounts.metrics.show_policies(self.registry, [])
                self._following.start()

    def stop(self) -> None:
        self._running_in = None
        self.accounts.stop()
        self._following.stop(patience=1)

    def _follow(self) -> None:
        if self._running_in is not None:
            refused = self.registry.refresh()
            self.accounts.metrics.show_policies(self.registry, refused)
