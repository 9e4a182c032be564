"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, they add up over all the workers."""

import os
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from poise.policy import Policy
from poise.policy.spaces import Array
from poise.service.monitoring.familiarity import MOST_FEATURES_SHOWN

_SECONDS = (5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="poise", registry=registry)
        gauge = partial(Gauge, namespace="poise", registry=registry)
        latest = partial(gauge, multiprocess_mode="livemostrecent")
        by_feature = ["policy", "feature", "over"]

        requests = Histogram(
            "poise_request_seconds", "Time to answer a request that has arrived whole",
            ["route", "status"], registry=registry, buckets=_SECONDS,
        )  # fmt: skip
        actions = counter("actions", "Actions chosen", ["policy", "action"])
        self.unfamiliar = counter("unfamiliar", "Unfamiliar states", ["policy", "feature"])
        self.dropped = counter("decision_log_dropped", "Lines that a slow or full disk cost")
        self._failures = counter(
            "policy_load_failures", "Files refused, by each worker", ["policy"]
        )
        self._stale = gauge(
            "policy_stale", "1 while its file is refused", ["policy"], multiprocess_mode="livemax"
        )
        self._workers = gauge(
            "policy_workers",
            "Workers serving it",
            ["policy", "version"],
            multiprocess_mode="livesum",
        )
        self._means = latest("feature_mean", "Over training, or recent states", by_feature)
        self._deviations = latest(
            "feature_deviation", "Over training, or recent states", by_feature
        )

        # Looking labels up costs more than counting.
        self.request_timer = cache(lambda *labels: requests.labels(*labels).observe)
        self._action_counter = cache(lambda *labels: actions.labels(*labels).inc)
        self._shown: set[tuple[int, str, str]] = set()
        self._were_stale: set[str] = set()

    def count_actions(self, name: str, actions: Array) -> None:
        if len(actions) == 1:
            self._action_counter(name, actions.item())()
            return
        chosen, counts = np.unique(actions, return_counts=True)
        for action, count in zip(chosen.tolist(), counts.tolist(), strict=True):
            self._action_counter(name, action)(count)

    def show_policies(
        self, policies: dict[str, Policy], stale: set[str], failed: list[str]
    ) -> None:
        current = {(os.getpid(), name, policy.version) for name, policy in policies.items()}
        for _, name, version in self._shown - current:
            self._workers.labels(name, version).set(0)
        for _, name, version in current - self._shown:
            self._workers.labels(name, version).set(1)
            about = policies[name].metadata
            if about.seen and len(about.features) <= MOST_FEATURES_SHOWN:
                moments = about.seen["mean"], about.seen["deviation"]
                self.show_features(name, "training", about.features, *moments)
        for name in {*policies, *stale, *self._were_stale}:
            self._stale.labels(name).set(name in stale)
            self._failures.labels(name).inc(name in failed)
        self._shown, self._were_stale = current, stale.copy()

    def show_features(
        self, name: str, over: str, features: list[str], means: list[float], deviations: list[float]
    ) -> None:
        for feature, mean, deviation in zip(features, means, deviations, strict=True):
            self._means.labels(name, feature, over).set(mean)
            self._deviations.labels(name, feature, over).set(deviation)

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        for metric in (MultiProcessCollector(None) if shared else self._registry).collect():
            if metric.name == "poise_policy_workers":  # a shared series cannot be removed
                metric.samples = [sample for sample in metric.samples if sample.value]
            yield metric
