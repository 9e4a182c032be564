"""`group`: all of a customer's episodes are on one side of a trial."""

import json

import pytest

from poise import Client
from policies import untrained
from servers import STATE, Server

GROUPS = [f"customer-{n}" for n in range(40)]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    live = tmp_path_factory.mktemp("live")
    log = tmp_path_factory.mktemp("log")
    untrained(live / "p.onnx")
    untrained(live / "p.candidate.onnx", seed=1)
    with Server(live, decision_log=log, candidate_share=0.5) as server:
        server.file = log / "decisions.jsonl"
        yield server


def logged(server):
    lines = map(json.loads, server.file.read_text().splitlines())
    return {line["decision"]: line for line in lines}


def versions(server, **ids):
    return server.post({"states": [STATE] * len(GROUPS), **ids}).json["versions"]


def test_the_side_follows_the_group_or_else_the_episode(trial):
    episodes = list(range(len(GROUPS)))
    by_group = versions(trial, groups=GROUPS)
    by_episode = versions(trial, episodes=episodes)
    assert len(set(by_group)) == 2 and by_group != by_episode
    assert versions(trial, groups=GROUPS, episodes=episodes) == by_group
    assert versions(trial, groups=None, episodes=episodes) == by_episode
    some = [None] * 20 + GROUPS[20:]
    assert versions(trial, groups=some, episodes=episodes) == by_episode[:20] + by_group[20:]


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_the_client_keeps_a_group_on_its_side(trial, scheme):
    expected = versions(trial, groups=GROUPS)
    with Client(f"{scheme}://127.0.0.1:{trial.port}") as client:
        assert [client.ask(STATE, group=group)["version"] for group in GROUPS] == expected
        assert [client.episode(group=group).ask(STATE)["version"] for group in GROUPS] == expected


def test_each_line_has_its_own_group_as_text(trial):
    batch = trial.post({"states": [STATE] * 42, "groups": [*GROUPS, None, 7.0]}).json
    singles = [trial.post({"state": STATE, "group": group}).json for group in (0, None)]
    decisions = batch["decisions"] + [reply["decision"] for reply in singles]
    lines = logged(trial)
    groups = [lines[decision].get("group", "absent") for decision in decisions]
    assert groups == [*GROUPS, "absent", "7", "0", "absent"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"state": STATE, "group": ""}, "group must be a whole number, or a text"),
        ({"state": STATE, "group": True}, "group must be"),
        ({"state": STATE, "grup": "a"}, "did you mean 'group'"),
        ({"state": STATE, "groups": ["a"]}, "episode, group and default_action"),
        ({"states": [STATE] * 2, "groups": ["a"]}, "groups must be a list of 2"),
        ({"states": [STATE] * 2, "groups": ["a", 1.5]}, "groups[1] must be"),
    ],
)
def test_a_bad_group_is_explained(server, body, words):
    reply = server.post(body)
    assert reply.status == 400 and words in reply.json["error"]


def test_the_schema_has_it(front):
    act = front.get("/openapi.json").json["paths"]["/act"]["post"]
    one, batch, _ = act["requestBody"]["content"]["application/json"]["schema"]["anyOf"]
    assert one["properties"]["group"] == one["properties"]["episode"]
    assert batch["properties"]["groups"] == batch["properties"]["episodes"]
