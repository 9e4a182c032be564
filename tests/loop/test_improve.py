"""`poise report` and `poise improve`, on logs whose right verdict is known."""

import json
import os
import re
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from journals import Writer
from kinds import table
from poise import Policy
from poise.errors import PoiseError, UsageError
from poise_training import improve
from poise_training.database import scratch_database
from poise_training.improving import learning
from poise_training.outcomes.log import Returns, Trial
from poise_training.outcomes.standing import Standing
from policies import foreign, untrained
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
    live = Live(tmp_path / "my loop")
    assert "no episode of the trial" in live.step().why
    live.log.try_out(NOISE[:10] + 1, NOISE[100:190])
    waited = live.step()
    assert (waited.did, waited.evidence["episodes_needed"]) == ("waited", 100)
    live.log.try_out(NOISE[10:60] + 1, NOISE[200:650])
    ended = poise("improve", live.policy, live.log.save(), "--json")
    step = json.loads(ended.stdout)
    assert (step["did"], step["verdict"], ended.returncode) == ("promoted", "clearly better", 0)
    assert live.files() == {"p.onnx": live.new, f"retired/p-{live.old}.onnx": live.old}
    way_back = step["why"].partition("To roll back: ")[2]
    assert shlex.split(way_back) == ["cp", step["kept"], str(live.policy)]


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


@pytest.mark.parametrize(("episodes", "rate"), [(2000, 0), (400_000, 0.01)])
def test_a_rare_reward_is_not_taken_for_no_gain(episodes, rate):
    places = np.arange(episodes)
    clicks = 1.0 * (places % 1001 < rate * 1001)
    standing = Standing(Trial("new", "old", 0.1), Returns(places, clicks, places % 10 == 0), 0)
    assert standing.verdict == "not clearly different" and not standing.is_negligible


def test_a_jump_ends_a_trial_and_the_next_waits_for_more_episodes(tmp_path):
    live = Live(tmp_path, data={"learnt_episodes": 5000})
    for level in (0, 9):
        live.log.try_out(NOISE[:20] + level, NOISE[:100] + level)
    assert "The returns have jumped" in live.step().why
    live.log.trial = live.log.trial | {"candidate": "next"}
    live.log.try_out([], NOISE[:10] + 9)
    whole, needed = map(int, re.findall(r"\d+", live.step().why))
    assert 120 < whole <= 130 and needed == round(1.25 * (whole - 10))


def test_a_trial_lasts_as_long_as_the_log_before_it_however_few_were_learnt_from(tmp_path):
    live = Live(tmp_path, data={"learnt_episodes": 100})
    trial, live.log.trial = live.log.trial, None
    for total in NOISE[1000:1500]:
        live.log.play(total, live.old)
    live.log.trial = trial
    for did in ("waited", "withdrew"):
        live.log.try_out(NOISE[:40] - 0.2, NOISE[:360])
        assert live.step().did == did


def test_a_trial_that_fills_the_log_is_given_up(tmp_path):
    live = Live(tmp_path)
    live.log.try_out(NOISE[:30], NOISE[:270])
    (live.log.save() / "decisions-2.jsonl").touch()
    assert live.step().did == "waited"
    live.log.lines = live.log.lines[20:]
    assert "cannot hold a longer trial" in live.step().why and not live.candidate.exists()


@pytest.mark.parametrize(
    ("took", "silent", "did"), [(0, 29, "waited"), (0, 31, "withdrew"), (20, 15, "waited")]
)
def test_a_trial_whose_episodes_are_abandoned_is_given_up(tmp_path, took, silent, did):
    live = Live(tmp_path)
    for episode in range(60):
        live.log.decide(episode, live.new if episode % 2 else live.old)
    live.log.days = took
    for episode in range(12, 60):
        live.log.reward(1, episode=episode, done=True)
    live.log.days += silent
    live.log.play(1, live.old)
    step = live.step()
    assert (step.did, step.evidence["episodes_needed"]) == (did, None)


def test_an_id_that_is_used_again_counts_once_and_it_says_so(tmp_path):
    live = Live(tmp_path)
    for i in range(100):
        decision = live.log.decide(i % 2, live.new if i % 2 else live.old)
        live.log.reward(i % 2, decision=decision, done=True)
    step = live.step()
    assert step.did == "waited" and "98 more do not count" in step.why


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


@pytest.mark.parametrize("earlier", ["p.onnx", "p.withdrawn.onnx"])
def test_a_candidate_that_cannot_be_served_is_withdrawn_once_it_has_arrived(tmp_path, earlier):
    live = Live(tmp_path, actions=3)
    earlier = live.policy.rename(live.policy.with_name(earlier))
    assert "its action space differs" in live.step().why
    live.candidate.write_bytes(b"torn")
    assert live.step().did == "waited"
    os.utime(live.candidate, (0, 0))
    assert live.step().kept.read_bytes() == b"torn"
    assert not live.candidate.exists() and Policy.load(earlier).version == live.old


def test_another_tools_file_is_opened_as_the_service_opens_it(tmp_path):
    live = Live(tmp_path, against_rule=True)
    foreign(live.candidate, outputs=("q", "action"))
    assert "no episode of the trial" in live.step(onnx_output="q").why


def test_it_learns_from_whatever_the_service_took_and_overwrites_no_candidate(
    tmp_path, monkeypatch
):
    """Here, states in both forms, and masks for a policy that needs none."""
    names = ["w", "x", "y", "z"]
    policy = tmp_path / "p.onnx"
    candidate = tmp_path / "p.candidate.onnx"
    untrained(policy, actions=3, features=names, settings={"feature_names": names})
    log = Writer(tmp_path / "log")
    for i, state in enumerate(NOISE[:1200].reshape(-1, 4).tolist()):
        asked = {"state": dict(zip(names, state, strict=True)), "action_mask": [1, 1, 1]}
        log.play(NOISE[i], action=i % 3, **asked if i % 2 else {"state": state})
    monkeypatch.setattr("poise_training.improving.step._MOST_DECISIONS", 250)
    assert "learnt from 250 episodes" in improve(policy, log.save(), steps=5).why
    assert Policy.load(candidate).act([0, 0, 0, 0]) in range(3)

    def export_slowly(*arguments):
        candidate.write_bytes(b"someone else's")
        return export(*arguments)

    candidate.unlink()
    export = learning.export
    monkeypatch.setattr(learning, "export", export_slowly)
    assert improve(policy, log.folder, steps=5).did == "waited"
    assert candidate.read_bytes() == b"someone else's"


def test_states_that_the_policy_cannot_take_are_blamed_on_the_log(tmp_path):
    live = Live(tmp_path)
    live.candidate.unlink()
    live.log.try_out([], NOISE[:60])
    with pytest.raises(PoiseError, match=f"the table of {live.log.folder} has no column"):
        live.step()


def test_what_a_kill_left_in_the_temporary_folder_is_cleared(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (left := tmp_path / "poise-scratch-killed").mkdir()
    (left / "claim").write_text("locked")
    with scratch_database(50) as (_, first), scratch_database(50) as (_, second):
        assert {*tmp_path.iterdir()} == {first, second}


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
