"""Decision logs written by hand, line by line, as the service writes them."""

import json
from datetime import UTC, datetime
from zlib import crc32

import numpy as np

from poise_training import report

START = 1_700_000_000


class Writer:
    """Each line takes a millisecond."""

    def __init__(self, folder, trial=None, policy="p"):
        self.folder, self.trial, self.policy = folder, trial, policy
        self.lines = []
        self.numbers = {}
        self.days = 0  # that have passed besides

    def decide(self, episode=None, version="old", writer="w", state=0, action=0, **more):
        number = self.numbers[writer] = self.numbers.get(writer, 0) + 1
        line = {"decision": f"{writer}-{number}", "request_id": "r", "version": version}
        line |= {"state": state, "action": action, "action_mask": None, "probability": 0.5}
        if episode is not None:
            line["decision"] += f"-{crc32(str(episode).encode()):08x}"
            line["episode"] = str(episode)
        if self.trial:
            side = "candidate" if version == self.trial["candidate"] else "incumbent"
            line |= {"side": side, "trial": self.trial}
        self._add(line | more)
        return line["decision"]

    def reward(self, reward, **about):
        named = {"episode": str(about.pop("episode"))} if "episode" in about else {}
        self._add({"reward": reward} | about | named)

    def play(self, total, version="old", **more):
        """A whole episode of one decision."""
        self.reward(total, decision=self.decide(version=version, **more))

    def try_out(self, ours, theirs, seed=0):
        """The trial's sides earn these returns, in a random order."""
        sides = [(x, self.trial["candidate"]) for x in ours]
        sides += [(x, self.trial["incumbent"]) for x in theirs]
        for place in np.random.default_rng(seed).permutation(len(sides)):
            self.play(float(sides[place][0]), sides[place][1])

    def wait(self, days):
        """Another policy's line shows that they have passed."""
        self.days += days
        self.reward(0, episode="tick", policy="clock")

    def lose(self, decision):
        self.lines = [x for x in self.lines if "state" not in x or x["decision"] != decision]

    def save(self):
        self.folder.mkdir(exist_ok=True)
        text = "".join(json.dumps(line) + "\n" for line in self.lines)
        (self.folder / "decisions.jsonl").write_text(text)
        return self.folder

    def figures(self, window="0s"):
        return report(self.save(), reward_window=window).figures()

    def _add(self, line):
        time = datetime.fromtimestamp(START + len(self.lines) / 1000 + 86400 * self.days, UTC)
        self.lines.append({"time": f"{time:%FT%T.%f}"[:-3] + "Z", "policy": self.policy} | line)
