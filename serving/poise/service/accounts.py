"""The trace that each request and each decision leaves: an id, metrics, and lines in the logs."""

import itertools
import logging
import secrets
from pathlib import Path

from poise.policy.spaces import Json
from poise.service.log.decision_log import DecisionLog
from poise.service.log.journal import Journal
from poise.service.log.receipt import Receipt
from poise.service.messages import Fields, Request, is_usable_id
from poise.service.monitoring.metrics import Metrics
from poise.service.monitoring.tally import Tally
from poise.service.options import Options
from poise.service.questions import Answer

log = logging.getLogger("poise")


class Accounts:
    def __init__(self, options: Options, tally: Tally) -> None:
        self.metrics = Metrics(tally)
        self._logs_access = options.access_log
        self._logs: dict[bool, DecisionLog] = {}  # by whether their states are made up
        self.is_logging = options.decision_log is not None
        if options.decision_log:
            self._logs = self._open_logs(options.decision_log, options.decision_log_bytes)

    def start(self) -> None:
        self._ids = map(f"{secrets.token_hex(6)}-{{}}".format, itertools.count(1))
        self.metrics.open()
        for each in self._logs.values():
            each.start()

    def stop(self) -> None:
        for each in self._logs.values():
            each.stop()

    def identify(self, headers: Fields) -> str | None:
        """The caller's id; or a new one, if it is unusable or the log needs one."""
        given = headers.get("x-request-id")
        if given is None:
            return next(self._ids) if self._logs else None
        return given if is_usable_id(given) else next(self._ids)

    def would_wait(self, request: Request) -> bool:
        return self.is_logging and self._logs[request.is_made_up].is_behind

    def answered(self, route: str, request: Request, status: int, seconds: float) -> None:
        self.metrics.count_request(route, status, seconds)
        if self._logs_access:
            about = {"route": route, "status": status, "seconds": round(seconds, 6)}
            log.info("answered", extra=about | request.args | {"request_id": request.id})

    def decided(self, request: Request, answer: Answer) -> Receipt | None:
        """The answer gets its ids, and the features that were unfamiliar."""
        is_made_up = request.is_made_up
        self._account_for(answer, request.id, is_made_up)
        if answer.rest:
            self._account_for(answer.rest, request.id, is_made_up)
        if self.is_logging and answer.asked.awaits_outcome and not is_made_up:
            return self._logs[is_made_up].written()
        return None

    def rewarded(self, request: Request, name: str, outcomes: list[Json]) -> Receipt:
        if request.is_made_up:
            return self._logs[True].store({"made_up": True, "policy": name}, outcomes)
        return self._logs[False].store({"policy": name}, outcomes)

    def _account_for(self, answer: Answer, request_id: str | None, is_made_up: bool) -> None:
        made = answer.made
        served = answer.asked.served
        if unfamiliar := served.familiarity.check(made.states):
            answer.unfamiliar = [served.policy.metadata.features[column] for column in unfamiliar]
        if self.is_logging:
            about = {"request_id": request_id, **(answer.asked.notes or {})}
            if is_made_up:
                about["made_up"] = True
            self._logs[is_made_up].add(about, answer)
        if is_made_up:
            self.metrics.count_made_up(served.name, len(made.actions))
            return
        served.familiarity.remember(made.states)
        self.metrics.count_actions(served, made)
        if unfamiliar:
            self.metrics.count_unfamiliar(served.name, unfamiliar)
        if side := answer.asked.side:
            self.metrics.count_side(served.name, side, len(made.actions))

    def _open_logs(self, folder: Path, most_bytes: int) -> dict[bool, DecisionLog]:
        """Made-up states have files and a share of their own, so they push no real one out."""
        share = most_bytes // 10
        real = Journal(folder, "decisions", most_bytes - share, files=9)
        made_up = Journal(folder, "made-up", share, files=2)
        real.prepare()
        dropped = self.metrics.count_dropped
        return {
            False: DecisionLog(real, dropped, self.metrics.count_rewards),
            True: DecisionLog(made_up, dropped),
        }
