"""The versions that answer under one name, and which of them gets an episode."""

import random
from collections.abc import Collection, Mapping
from hashlib import blake2b
from typing import NamedTuple

from poise.policy.siblings import CANDIDATE, ROLES, WITHDRAWN, name_of
from poise.policy.spaces import Json
from poise.service.policies.served import Served


class Lineup(NamedTuple):
    face: Served  # the one that describes them all, and answers made-up states
    incumbent: Served | None  # None, where the caller's own rule decides
    candidate: Served | None = None

    def trial(self, share: float) -> Json | None:
        if self.candidate is None:
            return None
        incumbent = self.incumbent and self.incumbent.policy.version
        return {"candidate": self.candidate.policy.version, "incumbent": incumbent, "share": share}

    def is_candidates(self, unit: str | None, share: float) -> bool:
        """A hash of the group's or episode's id decides, so replicas agree with nothing shared."""
        if self.candidate is None:
            return False
        if unit is None:
            return random.random() < share
        digest = blake2b(f"{self.candidate.policy.version}:{unit}".encode(), digest_size=8)
        return int.from_bytes(digest.digest()) < share * 2**64


def line_up(loaded: Mapping[str, Served], on_disk: Collection[str]) -> dict[str, Lineup]:
    """Both are by the files' stems. A candidate can also be asked alone, by its own stem."""
    lineups = {}
    for name in dict.fromkeys(map(name_of, loaded)):
        incumbent = loaded.get(name)
        candidate = loaded.get(name + CANDIDATE) if name + CANDIDATE in on_disk else None
        if name + WITHDRAWN in on_disk and name not in on_disk:
            incumbent = None
        if incumbent and candidate and incumbent.policy.version == candidate.policy.version:
            candidate = None
        any_version = next(loaded[name + role] for role in ROLES if name + role in loaded)
        lineups[name] = Lineup(incumbent or candidate or any_version, incumbent, candidate)
        if candidate:
            lineups[name + CANDIDATE] = Lineup(candidate, candidate)
    return lineups
