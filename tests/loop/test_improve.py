"""`poise report` and `poise improve`, on logs whose right verdict is known."""

import json
import os
import resource
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from filelock import FileLock

from journals import Writer
from kinds import table
from poise import Policy, evaluate
from poise.errors import PoiseError, UsageError
from poise_training import improve
from poise_training.database import scratch_folder
from poise_training.improving import learning
from policies import foreign, untrained
from servers import BIN, poise

NOISE = np.random.default_rng(0).normal(size=20_000)


@pytest.fixture(autouse=True)
def quick_models(monkeypatch):
    monkeypatch.setattr("poise_training.table.models._UPDATES", (100, 100))


class Live:
    def __init__(self, folder, against_rule=False, **candidate):
        self.policy = folder / "live/p.onnx"
        self.candidate = folder / "live/p.candidate.onnx"
        self.old = None if against_rule else untrained(self.policy).version
        self.new = untrained(self.candidate, seed=1, **candidate).version
        trial = {"candidate": self.new, "incumbent": self.old, "share": 0.1}
        self.log = Writer(folder / "log", trial)

    def step(self, **options):
        return improve(self.policy, self.log.save(), **{"reward_window": "0s"} | options)

    def files(self):
        paths = self.policy.parent.rglob("*.onnx")
        return {str(p.relative_to(self.policy.parent)): Policy.load(p).version for p in paths}


def test_a_better_candidate_waits_for_evidence_and_is_then_promoted(tmp_path):
    live = Live(tmp_path / "my loop")
    assert "no episode of the trial" in live.step().why
    live.log.try_out(NOISE[:10] + 1, NOISE[100:190])
    assert live.step().evidence["verdict"] == "not clearly different"
    live.log.try_out(NOISE[10:90] + 1, NOISE[200:920])
    why = live.step().why
    assert "clearly better" in why and "each side has 300 (--min-episodes)" in why
    assert "A loss that comes less than once in 30 could" in why
    why = live.step(reward_window="7d", min_episodes=90).why
    assert "900 more may still get rewards, the first of them until 2023-11-21 22:13:20 UTC" in why
    assert "--reward-window" in why
    live.log.wait(7.1)
    ended = poise("improve", live.policy, live.log.save(), "--min-episodes=90", "--json")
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
    ended = poise("report", live.log.save(), "--json", "--reward-window=0s")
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
    ("data", "did"),
    [
        (None, "waited"),
        ({"learnt_episodes": 3000}, "waited"),
        ({"learnt_episodes": 1000}, "withdrew"),
    ],
)
def test_our_own_equal_candidate_makes_way(tmp_path, data, did):
    live = Live(tmp_path, data=data)
    live.log.try_out(1000 + NOISE[:200], 1000 + NOISE[200:2000])
    assert live.step().did == did


def test_the_next_candidate_waits_for_a_quarter_more_episodes(tmp_path):
    live = Live(tmp_path)
    live.candidate.unlink()
    trial, live.log.trial = live.log.trial, None
    for total in NOISE[:200]:
        live.log.play(total, live.old)
    live.log.trial = trial
    live.log.try_out(NOISE[:2], NOISE[:8])
    assert "has 210 episodes to learn from, and a candidate needs 250" in live.step().why


def test_a_trial_lasts_as_long_as_the_log_before_it_however_few_were_learnt_from(tmp_path):
    live = Live(tmp_path, data={"learnt_episodes": 100})
    trial, live.log.trial = live.log.trial, None
    for total in NOISE[1000:1500]:
        live.log.play(total, live.old)
    live.log.trial = trial
    for did in ("waited", "withdrew"):
        live.log.try_out(NOISE[:40] - 0.3, NOISE[:360])
        assert live.step().did == did


def test_a_trial_that_fills_the_log_is_given_up(tmp_path):
    live = Live(tmp_path)
    live.log.try_out(NOISE[:30], NOISE[:270])
    (live.log.save() / "decisions-2.jsonl").touch()
    assert live.step().did == "waited"
    live.log.lines = live.log.lines[20:]
    assert "cannot hold a longer trial" in live.step().why and not live.candidate.exists()


def test_a_log_that_is_too_small_for_the_window_says_so(tmp_path):
    live = Live(tmp_path)
    live.log.try_out(NOISE[:400] + 1, NOISE[:400])
    live.log.wait(2)
    live.log.lines = live.log.lines[20:]
    (live.log.save() / "decisions-2.jsonl").touch()
    step = live.step(reward_window="7d")
    assert step.did == "waited" and "holds only 2d, so no window of 7d can close" in step.why


def test_a_new_policys_trial_does_not_fill_a_log_that_rotated_before_it(tmp_path):
    live = Live(tmp_path)
    for _ in range(300):
        live.log.play(1, policy="q")
    live.log.try_out(NOISE[:3], NOISE[:27])
    live.log.lines = live.log.lines[20:]
    (live.log.save() / "decisions-2.jsonl").touch()
    assert live.step().did == "waited"


def sell(live, days, refund_after, each_day=400):
    """The candidate sells for 1 more, and refunds 10 for a fifth of its sales. Gives each day."""
    refunds = {}
    for day in range(days):
        for decision in refunds.pop(day, []):
            live.log.reward(-10, decision=decision)
        for i in range(each_day):
            decision = live.log.decide(version=live.new if i % 2 else live.old)
            live.log.reward(NOISE[day * each_day + i] + i % 2, decision=decision)
            if i % 10 == 1:
                refunds.setdefault(day + refund_after, []).append(decision)
        yield day
        live.log.days += 1


def test_refunds_within_the_window_count_against_a_candidate(tmp_path):
    live = Live(tmp_path)
    looks = (day for day in sell(live, 10, refund_after=3) if day in (2, 6, 9))
    assert [live.step(reward_window="7d").did for _ in looks] == ["waited", "waited", "withdrew"]


def test_nothing_is_promoted_while_rewards_after_the_window_could_turn_the_verdict(tmp_path):
    live = Live(tmp_path)
    list(sell(live, 4, refund_after=3))
    live.log.wait(0)
    step = live.step(reward_window="10m")
    assert (step.did, step.evidence["verdict"]) == ("waited", "cannot tell")
    assert "40 rewards came after the window" in step.why and "took up to 3d" in step.why


def test_a_correction_long_after_affects_only_its_episodes(tmp_path):
    live = Live(tmp_path)
    for day in range(42):
        live.log.try_out(NOISE[day * 10 :][:10] + 1, NOISE[day * 10 :][:10], seed=day)
        if day == 40:
            for line in live.log.lines[:80:2]:
                live.log.reward(3, decision=line["decision"])
        live.log.days += 1
    assert live.step(reward_window="10m").did == "promoted"


def test_where_only_clicks_are_sent_the_better_candidate_is_promoted(tmp_path):
    live = Live(tmp_path)
    for i, draw in enumerate(np.random.default_rng(0).random(2000)):
        decision = live.log.decide(version=live.new if i % 2 else live.old)
        if draw < (0.15 if i % 2 else 0.05):
            live.log.reward(1, decision=decision)
    assert live.step(reward_window="10m").did == "waited"
    live.log.wait(0.01)
    step = live.step(reward_window="10m")
    assert step.did == "promoted" and step.evidence["difference"] == pytest.approx(0.1, abs=0.03)


def test_a_season_and_a_high_level_hide_no_gain(tmp_path):
    live = Live(tmp_path, data={"learnt_episodes": 20_000})
    for day, (ours, theirs) in enumerate(NOISE[:8400].reshape(14, 2, 300)):
        level = 1000 + 2 * (day % 7 > 4)
        live.log.try_out(ours + level + 0.2, theirs + level)
        live.log.days += 1
    assert live.step().did == "promoted"


def test_a_plainly_broken_candidate_need_not_wait_for_the_window(tmp_path):
    live = Live(tmp_path)
    live.log.try_out(NOISE[:10] - 4, NOISE[100:190])
    step = live.step(reward_window="7d")
    assert step.did == "withdrew" and "looks broken" in step.why


@pytest.mark.parametrize(("shops", "gain", "did"), [(50, -4.5, "withdrew"), (4, 1, "waited")])
@pytest.mark.parametrize("by", ["episode", "group"])
def test_the_episodes_of_one_id_or_group_are_one_draw(tmp_path, by, shops, gain, did):
    live = Live(tmp_path)
    for i in range(1000):
        shop = i % shops
        is_ours = shop < max(2, shops // 10)
        named = {"episode": shop} if by == "episode" else {"episode": i, "group": str(shop)}
        decision = live.log.decide(version=live.new if is_ours else live.old, **named)
        live.log.reward(NOISE[shop] + NOISE[i] + gain * is_ours, decision=decision, done=True)
    assert live.step().did == did


def test_episodes_that_end_soonest_and_other_trials_decide_nothing(tmp_path):
    live = Live(tmp_path)
    live.log.trial["incumbent"] = "earlier"
    live.log.try_out(NOISE[:400] + 9, NOISE[:400])
    live.log.trial = live.log.trial | {"incumbent": live.old}
    for i in range(1600):
        version = live.new if i % 2 else live.old
        live.log.decide(i, version)
        decision = live.log.decide(i, version)
        if (NOISE[i] > 0) == (version == live.new):
            live.log.reward(NOISE[i], decision=decision, done=True)
    step = live.step()
    assert (step.did, step.evidence["verdict"]) == ("waited", "cannot tell")
    assert "wait for an episode that is under way" in step.why


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_candidate_that_was_promoted_and_rolled_back_gets_a_new_trial(tmp_path, by_hand):
    live = Live(tmp_path)
    live.log.try_out(NOISE[:300] + 1, NOISE[:300])
    if by_hand:
        trial, live.log.trial = live.log.trial, None
        live.log.play(0, live.new)
        live.log.trial = trial
    else:
        kept = live.step().kept
        shutil.copy(live.policy, live.candidate)
        shutil.copy(kept, live.policy)
        assert "no episode of the trial" in live.step().why
    live.log.days += 1
    live.log.try_out(NOISE[:5], NOISE[:7])
    step = live.step()
    assert (step.did, step.evidence["trial"]["incumbent_episodes"]) == ("waited", 7)


@pytest.mark.parametrize("facts", [{"data": {"episode_length": 28}}, {"evaluation": {"steps": 9}}])
def test_a_policy_for_episodes_is_not_judged_decision_by_decision(tmp_path, facts):
    live = Live(tmp_path, **facts)
    live.log.try_out(NOISE[:300] + 1, NOISE[:300])
    with pytest.raises(PoiseError, match='most decisions in the log have no "episode"'):
        live.step()
    live.log.lines.clear()
    for i in range(600):
        live.log.reward(NOISE[i] + i % 2, decision=live.log.decide(i, [live.old, live.new][i % 2]))
    assert "few episodes have gone beyond their first decision" in live.step().why


def test_a_stalled_trial_names_the_decision_and_goes_on_once_it_is_forgotten(tmp_path):
    live = Live(tmp_path)
    live.log.try_out(NOISE[:400] + 1, NOISE[:400])
    live.log.reward(1e38, decision="w-77")
    step = live.step()
    assert step.did == "waited" and "the decision w-77 is a mistake" in step.why
    poise("forget", live.log.folder, "--decision=w-77")
    assert improve(live.policy, live.log.folder, reward_window="0s").did == "promoted"


@pytest.mark.parametrize("against_rule", [False, True])
def test_a_worse_candidate_is_withdrawn_though_nothing_can_be_written(tmp_path, against_rule):
    live = Live(tmp_path, against_rule)
    live.log.try_out(NOISE[:30] - 2, NOISE[100:370])
    ended = subprocess.run(
        [BIN / "poise", "improve", live.policy, live.log.save(), "--json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
    )
    step = json.loads(ended.stdout or ended.stderr)
    assert step["did"] == "withdrew" and not live.candidate.exists()
    assert Policy.load(step["kept"]).version == live.new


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
    with scratch_folder() as first, scratch_folder() as second:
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
    assert step.did == "started" and "episodes, as older ones did not help" in step.why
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


def test_odd_requests_are_named_and_spoil_nothing(tmp_path):
    """A wild reward, a wild feature, an action that only the rule has, and a huge unused field."""
    number = {"type": "Box", "shape": [1], "dtype": "float32", "low": None, "high": None}
    members = {"note": {"type": "Unused"}, "x": number}
    space = {"type": "Dict", "order": [*members], "spaces": members}
    untrained(tmp_path / "p.onnx", space)
    log = Writer(tmp_path / "log")
    for i, x in enumerate(NOISE[:1000]):
        log.play(1.0 * (i % 2 == (x > 0)), state={"x": x}, action=i % 2)
    log.play(1e38, state={"x": 1})
    log.play(1, state={"x": 1e9}, action=1)
    log.play(1, state={"x": 1}, action=7)
    log.play(1, state={"x": -1, "note": {str(key): key for key in range(3000)}})
    why = improve(tmp_path / "p.onnx", log.save(), steps=150).why
    assert "w-1001 has a reward of 1e+38" in why and "7 in the decision w-1003" in why
    candidate = Policy.load(tmp_path / "p.candidate.onnx")
    assert [candidate.act({"x": x}) for x in (-1, -0.3, 0.3, 1)] == [0, 0, 1, 1]


def test_a_candidate_is_scored_only_on_rows_that_it_did_not_learn_from(tmp_path):
    """The rewards are noise, which a network learns by heart."""
    untrained(tmp_path / "p.onnx", gym.spaces.Box(-9, 9, (20,)))
    log = Writer(tmp_path / "log")
    for i, state in enumerate(NOISE[:12_000].reshape(600, 20).tolist()):
        log.play(NOISE[-i], state=state, action=i % 2)
    improve(tmp_path / "p.onnx", log.save(), steps=400)
    assert (
        "may still get rewards"
        in evaluate(tmp_path / "p.candidate.onnx", data=log.folder).summary()
    )
    both = tmp_path / "p.candidate.onnx", tmp_path / "p.onnx"
    found, _ = evaluate(*both, data=log.folder, reward_window="0s").rows()
    assert found["verdict"] == "not clearly different" and 90 < found["episodes"] < 150
    untrained(tmp_path / "old.onnx", gym.spaces.Box(-9, 9, (20,)), data={"learnt_episodes": 9})
    assert "version 0.2 trained it" in evaluate(tmp_path / "old.onnx", data=log.folder).summary()


def test_fifty_episodes_are_learnt_from_however_long_they_are(tmp_path, monkeypatch):
    monkeypatch.setattr("poise_training.improving.step._MOST_NUMBERS", 100)
    untrained(tmp_path / "p.onnx")
    log = Writer(tmp_path / "log")
    for i, state in enumerate(NOISE[:1200].reshape(-1, 4).tolist()):
        log.reward(i, decision=log.decide(i // 5, state=state, action=i % 2), done=i % 5 == 4)
    assert "learnt from 50 episodes" in improve(tmp_path / "p.onnx", log.save(), steps=5).why


def test_an_episode_that_holds_a_trial_up_is_named(tmp_path):
    live = Live(tmp_path)
    for _ in range(2):
        live.log.decide("endless", live.old)
    live.log.try_out(NOISE[:20], NOISE[:20])
    assert "That episode has the decision w-2-" in live.step().why


def test_judging_a_trial_needs_no_torch():
    check = "import sys, poise_training.improving.step; sys.exit('torch' in sys.modules)"
    assert subprocess.run([BIN / "python", "-c", check]).returncode == 0


@pytest.mark.parametrize(("length", "did"), [(1, "withdrew"), (28, "waited")])
def test_ids_that_never_end_are_compared_decision_by_decision(tmp_path, length, did):
    live = Live(tmp_path, data={"episode_length": length})
    trial, live.log.trial = live.log.trial, None
    for i in range(1000):
        live.log.trial = trial if i >= 50 else None
        is_ours = i >= 50 and i % 50 < 5
        decision = live.log.decide(i % 50, live.new if is_ours else live.old)
        live.log.reward(NOISE[i] - 4.5 * is_ours, decision=decision)
    step = live.step(reward_window="7d")
    assert step.did == did and ("looks broken" in step.why or "50 began before it" in step.why)


def test_one_id_that_came_back_or_one_slow_clock_holds_nothing_up(tmp_path):
    live = Live(tmp_path, data={"episode_length": 1.003})
    live.log.decide("back", live.old)
    live.log.days += 30
    live.log.decide("back", live.old)
    for i in range(700):
        live.log.reward(NOISE[i] + i % 2, decision=live.log.decide(i, [live.old, live.new][i % 2]))
    live.log.lines[300]["time"] = "2023-01-01T00:00:00.000Z"
    live.log.wait(0.01)
    assert live.step(reward_window="10m").did == "promoted"


@pytest.mark.parametrize("sent", [{"episode": True}, {"done": False}])
def test_a_cost_whose_payoff_is_still_to_come_is_no_breakage(tmp_path, sent):
    live = Live(tmp_path)
    for i in range(200):
        decision = live.log.decide(i if "episode" in sent else None, [live.old, live.new][i % 2])
        live.log.reward(-(i % 2), decision=decision, done=sent.get("done"))
    assert live.step(reward_window="7d").did == "waited"


def test_it_learns_though_the_newest_episodes_are_of_a_group_that_is_held_out(tmp_path):
    untrained(tmp_path / "p.onnx")
    log = Writer(tmp_path / "log")
    for i, state in enumerate(NOISE[:1200].reshape(-1, 4).tolist()):
        log.play(NOISE[i], state=state, action=i % 2, group="shop0")
    assert improve(tmp_path / "p.onnx", log.save(), steps=5).did == "started"


def test_a_steady_log_is_learnt_from_whole_though_it_has_rare_purchases_and_weekends(tmp_path):
    untrained(tmp_path / "p.onnx")
    log, rng = Writer(tmp_path / "log"), np.random.default_rng(0)
    for i, state in enumerate(NOISE[:12_000].reshape(-1, 4).tolist()):
        purchase = (rng.random() < 0.03) * rng.lognormal()
        log.play(purchase + (i // 30 % 7 > 4), state=state, action=i % 2)
    assert "learnt from 3,000 episodes." in improve(tmp_path / "p.onnx", log.save(), steps=5).why
