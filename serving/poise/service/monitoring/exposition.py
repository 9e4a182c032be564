"""`/metrics`: all workers' tallies, added up, as Prometheus reads them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from poise.policy.spaces import Array
from poise.service.monitoring.metrics import BLOCK, PRESENT, SECONDS
from poise.service.monitoring.tally import Key, Tally
from poise.service.policies.registry import Registry

Series = Iterable[tuple[dict[str, str], float]]


class Exposition:
    """Only the policies that are served, or whose files are refused, have series."""

    def __init__(self, tally: Tally, registry: Registry) -> None:
        self._served = registry.served
        self._names = sorted({*self._served, *registry.refused})
        self._rows: defaultdict[Key, dict[Key, Array]] = defaultdict(dict)  # by kind and name
        for key, numbers, is_live in tally.entries():
            if is_live or key[0] not in PRESENT:
                self._add(key, np.array(numbers))

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        timing = "Time to answer a request that has arrived whole"
        yield _metric("poise_request_seconds", timing, "histogram", self._requests())
        dropped: Series = [({}, self._total("dropped", ""))]
        yield _simple(
            "decision_log_dropped", "counter", "Lines that a slow or full disk cost", dropped
        )
        for name, kind, meaning, series in (
            ("actions", "counter", "Actions chosen", self._actions),
            ("unfamiliar", "counter", "Unfamiliar states", self._unfamiliar),
            ("made_up", "counter", "Decisions on made-up states", self._made_up),
            ("rewards", "counter", "Outcomes stored", self._rewards),
            ("trial_decisions", "counter", "Decisions on each side of trials", self._sides),
            ("policy_load_failures", "counter", "Files refused, by each worker", self._failures),
            ("policy_stale", "gauge", "1 while its file is refused", self._stale),
            ("policy_workers", "gauge", "Workers serving it", self._workers),
            ("feature_mean", "gauge", "Over training, or recent states", self._means),
            ("feature_deviation", "gauge", "Over training, or recent states", self._deviations),
        ):
            yield _simple(name, kind, meaning, self._by_policy(series))

    def _add(self, key: Key, numbers: Array) -> None:
        rows = self._rows[key[:2]]
        earlier = rows.setdefault(key[2:], np.zeros(len(numbers)))
        if key[0] != "recent":
            earlier += numbers
        elif numbers[0] > earlier[0]:  # the time at which its worker was last active
            earlier[:] = numbers

    def _requests(self) -> Iterator[Sample]:
        bounds = [floatToGoString(bound) for bound in (*SECONDS, np.inf)]
        for route in sorted(name for kind, name in self._rows if kind == "requests"):
            for (status,), row in sorted(self._rows["requests", route].items()):
                labels = {"route": route, "status": str(status)}
                *counts, seconds = row.tolist()
                for bound, count in zip(bounds, accumulate(counts), strict=True):
                    yield Sample("poise_request_seconds_bucket", labels | {"le": bound}, count)
                yield Sample("poise_request_seconds_count", labels, sum(counts))
                yield Sample("poise_request_seconds_sum", labels, seconds)

    def _by_policy(self, series: Callable[[str], Series]) -> Series:
        for name in self._names:
            for labels, value in series(name):
                yield {"policy": name, **labels}, value

    def _actions(self, name: str) -> Series:
        values = self._served[name].policy.form.values if name in self._served else None
        for action, count in self._counts("actions", name):
            yield {"action": str(values[action] if values else action)}, count
        if unlisted := self._total("unlisted", name):
            yield {}, unlisted
        actions = self._served[name].policy.actions if name in self._served else None
        if actions and (row := self._rows["choices", name].get((actions.width,))) is not None:
            for (branch, choice), count in zip(actions.labels(), row.tolist(), strict=True):
                if count:
                    yield {"branch": branch, "action": choice}, count

    def _unfamiliar(self, name: str) -> Series:
        features = self._served[name].policy.metadata.features if name in self._served else []
        counts = self._counts("unfamiliar", name)
        return (({"feature": features[i]}, n) for i, n in counts if i < len(features))

    def _made_up(self, name: str) -> Series:
        return [({}, self._total("made_up", name))]

    def _rewards(self, name: str) -> Series:
        return [({}, self._total("rewards", name))]

    def _sides(self, name: str) -> Series:
        return (({"side": key[0]}, row[0]) for key, row in self._rows["sides", name].items())

    def _failures(self, name: str) -> Series:
        return [({}, self._total("failures", name))]

    def _stale(self, name: str) -> Series:
        return [({}, min(1, self._total("stale", name)))]

    def _workers(self, name: str) -> Series:
        return (({"version": key[0]}, row[0]) for key, row in self._rows["serving", name].items())

    def _means(self, name: str) -> Series:
        return self._moment(name, 0)

    def _deviations(self, name: str) -> Series:
        return self._moment(name, 1)

    def _moment(self, name: str, which: int) -> Series:
        if name not in self._served:
            return
        features = self._served[name].policy.metadata.features
        recent = self._rows["recent", name].get((1 + 2 * len(features),))
        moments = {
            "training": self._served[name].familiarity.training_moments,
            "recent": None if recent is None else recent[1:].reshape(2, -1),
        }
        for over, values in moments.items():
            if values is not None:
                for feature, value in zip(features, values[which].tolist(), strict=True):
                    if np.isfinite(value):  # or it was missing from all of them
                        yield {"feature": feature, "over": over}, value

    def _counts(self, kind: str, name: str) -> Iterator[tuple[int, float]]:
        for (block,), row in sorted(self._rows[kind, name].items()):
            for i in np.flatnonzero(row).tolist():
                yield block * BLOCK + i, row[i]

    def _total(self, kind: str, name: str) -> float:
        return float(sum(row[0] for row in self._rows[kind, name].values()))


def _simple(name: str, kind: str, meaning: str, series: Series) -> Metric:
    sample_name = f"poise_{name}_total" if kind == "counter" else f"poise_{name}"
    samples = (Sample(sample_name, labels, value) for labels, value in series)
    return _metric(f"poise_{name}", meaning, kind, samples)


def _metric(name: str, meaning: str, kind: str, samples: Any) -> Metric:
    metric = Metric(name, meaning, kind)
    metric.samples = samples  # read once, so that they are never all in memory
    return metric
