"""Exploration, and who answers while a candidate is on trial."""

import json
from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces

import kinds
from poise import create_app
from poise.policy.exploration import explore
from poise.service.policies import registry
from poise.service.policies.registry import Registry
from poise_training.table.reading import read
from policies import put, untrained
from servers import STATE, Server, eventually, poise

EPISODES = [f"order-{n}" for n in range(2000)]
PLURALS = {key: f"{key}s" for key in ("state", "action", "version", "default_action")}
PLURALS["memory"] = "memories"


@pytest.fixture
def live(tmp_path):
    (tmp_path / "live").mkdir()
    return tmp_path / "live"


def sides(post, **more):
    batch = {"states": [STATE] * len(EPISODES), "episodes": EPISODES}
    return post(batch | {key: [value] * len(EPISODES) for key, value in more.items()})


@pytest.mark.parametrize(
    ("actions", "mask", "rule"),
    [
        (4, [1, 0, 1, 1], None),
        (3, None, 2),
        (spaces.MultiDiscrete([2, 3]), [1, 1, 0, 1, 1], None),
        (spaces.Box(0, 1, (2,)), None, [0.5, 0.3]),  # the second lies between levels
    ],
)
def test_each_probability_is_how_often_that_action_is_taken(tmp_path, actions, mask, rule):
    policy = untrained(tmp_path / "p.onnx", actions=actions, levels=3)
    count = 20_000
    states = policy.space.encode_batch([STATE] * count)
    masks = mask and policy.masks.read_batch([mask] * count)
    made = policy.impose(states, masks, [rule] * count) if rule else policy.decide(states, masks)
    explored, probabilities = explore(policy.actions, made, 0.4)
    taken = list(map(json.dumps, policy.form.to_json(explored.actions)))
    stated = Counter(zip(taken, np.round(probabilities, 9), strict=True))
    assert sum(probability for _, probability in stated) == pytest.approx(1)
    for (_, probability), times in stated.items():
        assert times / count == pytest.approx(probability, abs=0.02)
    assert masks is None or policy.actions.allows(masks, explored.choices).all()


def test_the_share_that_explores_is_of_decisions_and_not_of_branches(live):
    """With so many choices, a draw nearly always shows as another action."""
    untrained(live / "p.onnx", actions=spaces.MultiDiscrete([50] * 4))
    app = create_app(live, explore=0.2).test_client()
    usual = app.post("/act", json=STATE, headers={"poise-made-up": "true"}).json["action"]
    actions = app.post("/act", json={"states": [STATE] * 4000}).json["actions"]
    assert np.mean([action != usual for action in actions]) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("files", [["p"], ["p", "p.candidate"], ["p.candidate"]])
def test_every_side_explores_but_not_with_made_up_states(live, tmp_path, files):
    for seed, stem in enumerate(files):
        untrained(live / f"{stem}.onnx", seed=seed)
    options = {"explore": 0.4, "candidate_share": 0.5, "decision_log": tmp_path / "log"}
    app = create_app(live, **options).test_client()
    reply = sides(lambda body: app.post("/act", json=body).json, default_actions=1)
    assert set(np.round(reply["probabilities"], 9)) == {0.2, 0.8}
    assert np.mean(np.less(reply["probabilities"], 0.5)) == pytest.approx(0.2, abs=0.05)
    assert app.post("/act", json=STATE, headers={"poise-made-up": "true"}).json["probability"] == 1


def test_each_candidate_gets_other_episodes(live):
    tried = []
    for seed in range(2):
        untrained(live / "p.candidate.onnx", seed=seed)
        lineup = Registry(live, None).lineup({})
        tried.append({episode for episode in EPISODES if lineup.is_candidates(episode, 0.1)})
    assert len(tried[0] & tried[1]) < 50


def test_a_trial_from_its_start_to_its_promotion(live, tmp_path):
    old = untrained(live / "p.onnx")
    new = untrained(tmp_path / "new.onnx", seed=1)
    with Server(live / "p.onnx", decision_log=tmp_path / "log") as server:
        assert server.get("/policy").json["trial"] is None
        put(live / "p.candidate.onnx", new.file.content)
        trial = eventually(lambda: server.get("/policy").json["trial"])
        assert trial == {"candidate": new.version, "incumbent": old.version, "share": 0.1}
        reply = sides(lambda body: server.post(body).json)
        versions = dict(zip(EPISODES, reply["versions"], strict=True))
        count = reply["versions"].count(new.version)
        assert 150 < count < 250
        assert server.metric("poise_trial_decisions_total", side="candidate") == count
        assert server.metric("poise_policy_workers", version=new.version) == 1
        q_values = {
            each.version: each.decide(np.float32([STATE])).q_values[0] for each in (old, new)
        }
        assert np.allclose(reply["q_values"], [q_values[each] for each in reply["versions"]])

        replica = create_app(live).test_client()
        assert (
            sides(lambda body: replica.post("/act", json=body).json)["versions"]
            == reply["versions"]
        )
        for episode in EPISODES[:40]:
            assert (
                server.post({"state": STATE, "episode": episode}).json["version"]
                == versions[episode]
            )
        tried = next(episode for episode in EPISODES if versions[episode] == new.version)
        made_up = server.post({"state": STATE, "episode": tried}, poise_made_up="true")
        assert made_up.json["version"] == old.version
        assert server.post(STATE, "/policies/p.candidate/act").json["version"] == new.version
        assert [each["name"] for each in server.get("/policies").json["policies"]] == ["p"]

        (live / "p.candidate.onnx").replace(live / "p.onnx")
        eventually(lambda: server.version() == new.version)
        assert server.get("/policy").json["trial"] is None
    logged = map(json.loads, (tmp_path / "log/decisions.jsonl").read_text().splitlines())
    by_id = {line["decision"]: line for line in logged}
    for episode, decision in zip(EPISODES, reply["decisions"], strict=True):
        line = by_id[decision]
        assert (line["episode"], line["version"], line["trial"]) == (
            episode,
            versions[episode],
            trial,
        )
        assert (line["side"] == "candidate") == (line["version"] == new.version)


def test_a_lone_candidate_is_tried_against_the_callers_rule(live):
    new = untrained(live / "p.candidate.onnx", actions=3, start=1)
    app = create_app(live / "p.onnx", candidate_share=0.5).test_client()
    reply = sides(lambda body: app.post("/act", json=body).json, default_actions=3)
    answers = Counter(zip(reply["versions"], reply["actions"], strict=True))
    assert answers.keys() == {(None, 3), (new.version, new.act(STATE))}
    assert 900 < answers[None, 3] < 1100
    for episode in EPISODES[:10]:  # on either side
        for more, words in [
            ({}, 'send what the rule would do as "default_action"'),
            ({"default_action": 0}, "default_action must be"),
            ({"default_action": 3, "action_mask": [1, 1, 0]}, "forbidden by its own mask"),
        ]:
            refusal = app.post("/act", json={"state": STATE, "episode": episode} | more).json
            assert refusal["code"] == "bad_action" and words in refusal["error"]
    assert app.post("/v2/models/p/infer", json={}).status_code == 404


def test_a_candidate_that_fails_on_a_state_leaves_it_to_the_incumbent(live):
    box = spaces.Box(0, 1, (1,))
    old = untrained(live / "p.onnx", actions=box, levels=3)
    new = untrained(live / "p.candidate.onnx", actions=box, levels=5)
    app = create_app(live, candidate_share=1, decision_log=live / ".log").test_client()
    assert app.post("/act", json=STATE).json["version"] == new.version
    masked = app.post("/act", json={"state": STATE, "action_mask": [0, 1, 0]}).json
    assert (masked["version"], masked["action"]) == (old.version, [0.5])
    logged = eventually(lambda: (live / ".log/decisions.jsonl").read_text().splitlines()[1:])
    assert json.loads(logged[0])["side"] == "candidate"  # or its failures would pick its episodes


def test_a_candidate_that_overflows_harms_no_request(live, monkeypatch):
    old = untrained(live / "p.onnx")
    new = untrained(live / "p.candidate.onnx", seed=1)
    app = create_app(live, candidate_share=0.5).test_client()
    run = type(new).run
    monkeypatch.setattr(
        type(new), "run", lambda p, x: run(p, x) * (np.inf if p.version == new.version else 1)
    )
    assert set(sides(lambda body: app.post("/act", json=body).json)["versions"]) == {old.version}


@pytest.mark.parametrize("name", kinds.NAMES)
def test_every_kind_of_policy_can_be_tried_against_a_rule_and_learnt_from(tmp_path, name):
    """A batch's row is answered as it would be alone, and what is logged can be read again."""
    policy = kinds.write(tmp_path, only=name)[name]
    (tmp_path / f"{name}.onnx").rename(tmp_path / f"{name}.candidate.onnx")
    app = create_app(tmp_path, candidate_share=0.5, decision_log=tmp_path / "log").test_client()
    rule = policy.form.space.example()
    one = {"state": policy.space.example(), "memory": None, "default_action": rule}
    alone = [app.post("/act", json=one | {"episode": each}).json for each in range(12)]
    batch = {PLURALS[key]: [value] * 12 for key, value in one.items()}
    together = app.post("/act", json=batch | {"episodes": [*range(12)]}).json
    for key in ("action", "version", "memory"):
        assert together[PLURALS[key]] == [each[key] for each in alone]
    assert set(together["versions"]) == {None, policy.version}
    assert all(each["action"] == rule for each in alone if each["version"] is None)

    outcomes = [{"episode": each, "reward": each, "done": True} for each in range(12)]
    assert app.post("/reward", json=outcomes).status_code == 200
    table, _ = read([tmp_path / "log"], policy=policy.metadata)
    assert (len(table), table.rewards.sum()) == (24, 66)
    assert {tuple(policy.actions.choices_of(each["action"])) for each in alone} == {
        *map(tuple, table.choices)
    }


def standing(following):
    lineup = following.lineup({})
    return tuple(each and each.policy.version for each in (lineup.incumbent, lineup.candidate))


@pytest.mark.parametrize("layout", ["file", "folder", "nested"])
def test_the_files_alone_say_who_answers(live, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(registry, "SETTLING_SECONDS", 0)
    a, b = (untrained(tmp_path / f"{seed}.onnx", seed=seed) for seed in range(2))
    unlike = untrained(tmp_path / "unlike.onnx", actions=3)
    folder = live / "p" if layout == "nested" else live
    folder.mkdir(exist_ok=True)
    policy, candidate, withdrawn = (
        folder / f"policy{role}.onnx" for role in ("", ".candidate", ".withdrawn")
    )
    path = policy if layout == "file" else live
    put(candidate, a.file.content)
    following = Registry(path, None)
    for change, expected in [
        (lambda: None, (None, a.version)),
        (lambda: candidate.replace(withdrawn), (None, None)),
        (lambda: withdrawn.replace(candidate), (None, a.version)),
        (lambda: candidate.replace(policy), (a.version, None)),
        (lambda: put(candidate, b.file.content[:-9]), (a.version, None)),
        (lambda: put(candidate, unlike.file.content), (a.version, None)),
        (lambda: put(candidate, a.file.content), (a.version, None)),
        (lambda: put(candidate, b.file.content), (a.version, b.version)),
        (candidate.unlink, (a.version, None)),
        (lambda: policy.replace(withdrawn), (None, None)),
    ]:
        change()
        following.refresh()
        assert standing(following) == expected
        following.refresh()
        assert standing(following) == standing(Registry(path, None)) == expected
    withdrawn.unlink()
    following.refresh()
    following.refresh()
    assert standing(following) == (None, None)


@pytest.mark.parametrize("share", ["10", "10%", "nan", "-0.1"])
def test_a_share_is_from_0_to_1(share):
    ended = poise("serve", f"--explore={share}")
    assert ended.returncode == 2 and "such as 0.1 for a tenth" in ended.stderr
