"""`poise report` and `poise improve`, on logs whose right verdict is known."""

import json
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from journals import Writer
from kinds import table
from poise import Policy
from poise.errors import UsageError
from poise_training import improve
from policies import untrained
from servers import poise

NOISE = np.random.default_rng(0).normal(size=20_000)


class Live:
    def __init__(self, folder, against_rule=False, **candidate):
        self.policy = folder / "live/p.onnx"
        self.candidate = folder / "live/p.candidate.onnx"
        self.old = None if against_rule else untrained(self.policy).version
        self.new = untrained(self.candidate, seed=1, **candidate).version
        trial = {"candidate": self.new, "incumbent": self.old, "share": 0.1}
        self.log = Writer(folder / "log", trial)

    def step(self, **options):
        return improve(self.policy, self.log.save(), **options)

    def files(self):
        paths = self.policy.parent.rglob("*.onnx")
        return {str(p.relative_to(self.policy.parent)): Policy.load(p).version for p in paths}


def test_a_better_candidate_waits_for_evidence_and_is_then_promoted(tmp_path):
    live = Live(tmp_path)
    assert "no episode of the trial" in live.step().why
    live.log.try_out(NOISE[:10] + 1, NOISE[100:190])
    waited = live.step()
    assert (waited.did, waited.evidence["episodes_needed"]) == ("waited", 100)
    live.log.try_out(NOISE[10:60] + 1, NOISE[200:650])
    ended = poise("improve", live.policy, live.log.save(), "--json")
    step = json.loads(ended.stdout)
    assert (step["did"], step["verdict"], ended.returncode) == ("promoted", "clearly better", 0)
    assert live.files() == {"p.onnx": live.new, f"retired/p-{live.old}.onnx": live.old}
    assert f"To roll back: cp {step['kept']} {live.policy}" in step["why"]


@pytest.mark.parametrize("against_rule", [False, True])
def test_a_worse_candidate_is_withdrawn_and_kept(tmp_path, against_rule):
    live = Live(tmp_path, against_rule)
    live.log.try_out(NOISE[:30] - 2, NOISE[100:370])
    assert live.step().did == "withdrew"
    left = {"p.withdrawn.onnx": live.new} if against_rule else {"p.onnx": live.old}
    assert live.files() == left | {f"retired/p-{live.new}.onnx": live.new}


def test_the_report_of_a_worse_candidate(tmp_path):
    live = Live(tmp_path, against_rule=True)
    live.log.try_out(NOISE[:30] - 2, NOISE[100:370])
    ended = poise("report", live.log.save(), "--json")
    found = json.loads(ended.stdout)
    assert (found["verdict"], ended.returncode) == ("clearly worse", 3)
    assert found["difference"] == pytest.approx(NOISE[:30].mean() - 2 - NOISE[100:370].mean())
    assert found["difference_interval"][0] < -2 < found["difference_interval"][1]
    assert {each["version"]: each["episodes"] for each in found["versions"]} == {
        None: 270,
        live.new: 30,
    }
    assert Path(found["plot"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("data", "mean", "episodes", "did"),
    [
        (None, 0, 2000, "waited"),
        (None, 100, 2000, "withdrew"),  # any gain is under 1% of that
        ({"learnt_episodes": 3000}, 0, 2000, "waited"),
        ({"learnt_episodes": 1000}, 0, 2000, "withdrew"),
    ],
)
def test_an_equal_candidate_does_not_stay_for_ever(tmp_path, data, mean, episodes, did):
    live = Live(tmp_path, data=data)
    returns = mean + NOISE[:episodes]
    live.log.try_out(returns[: episodes // 10], returns[episodes // 10 :])
    assert live.step().did == did


def test_only_this_trials_episodes_count_and_unfinished_ones_decide_nothing(tmp_path):
    live = Live(tmp_path)
    live.log.trial["incumbent"] = "earlier"
    live.log.try_out(NOISE[:50] + 9, NOISE[100:550])
    live.log.trial = live.log.trial | {"incumbent": live.old}
    for i in range(400):
        version = live.new if i % 8 == 0 else live.old
        decision = live.log.decide(version=version)
        if i % 16:
            live.log.reward(NOISE[i] + 9 * (version == live.new), decision=decision)
    step = live.step()
    assert (step.did, step.evidence["verdict"]) == ("waited", "cannot tell")
    assert "too many episodes are unfinished" in step.why


def test_a_candidate_that_cannot_be_served_is_withdrawn(tmp_path):
    live = Live(tmp_path, actions=3)
    assert "its action space differs" in live.step().why
    live.candidate.write_bytes(b"torn")
    assert live.step().kept.read_bytes() == b"torn"
    assert not live.candidate.exists() and Policy.load(live.policy).version == live.old


def test_it_waits_for_another_and_for_episodes_and_names_a_wrong_log(tmp_path):
    live = Live(tmp_path)
    live.candidate.unlink()
    live.log.play(1, policy="q")
    with FileLock(tmp_path / "live/.p.improving"):
        assert "Another `poise improve`" in live.step().why
    assert "needs 50. It has no decision of 'p', only of ['q']" in live.step().why
    with pytest.raises(UsageError, match="there is no log"):
        improve(live.policy, tmp_path / "lgo")
    with pytest.raises(UsageError, match="no setting 'stesp'"):
        live.step(stesp=1)


def test_a_candidate_learns_todays_world_and_new_texts_and_can_take_the_policys_place(tmp_path):
    names = ["stay", "go"]
    old = untrained(tmp_path / "live/policy.onnx", table(), names=names, env={"id": "Sky"})
    log = Writer(tmp_path / "log", policy="live")
    rng = np.random.default_rng(0)
    for day in range(900):
        sky, action = str(rng.choice(["rain", "sun", "snow", "fog"])), int(rng.integers(2))
        best = (sky in ("rain", "snow")) == (day >= 600)
        state = {"age": None if day % 5 else 30, "sky": sky}
        log.play((action == best) - 5 * (day >= 600), old.version, state=state, action=action)
    step = improve(tmp_path / "live", log.save(), steps=150)
    assert step.did == "started" and "300 episodes, since the returns jumped" in step.why
    new = Policy.load(tmp_path / "live/policy.candidate.onnx")
    skies = ["rain", "sun", "snow", "fog"]
    assert [new.act({"age": None, "sky": sky}) for sky in skies] == [1, 0, 1, 0]
    assert (new.action_names, new.metadata.env["id"]) == (names, "Sky")
    assert improve(tmp_path / "live", log.folder).did == "waited"


def test_a_rule_that_never_varied_is_copied_once_and_then_it_asks_for_exploration(tmp_path):
    log = Writer(tmp_path / "log")
    for i in range(300):
        log.play(NOISE[i], state={"x": NOISE[i] + 0.01}, action=int(NOISE[i] > 0), probability=1)
    policy = tmp_path / "live/p.onnx"
    assert "only copies them" in improve(policy, log.save(), steps=300).why
    candidate = policy.with_suffix(".candidate.onnx")
    assert [Policy.load(candidate).act({"x": x}) for x in (-2, -0.5, 0.5, 2)] == [0, 0, 1, 1]
    candidate.rename(policy)
    step = improve(policy, log.folder)
    assert step.did == "waited" and "--explore" in step.why
