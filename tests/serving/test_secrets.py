"""What an environment was given stays private, even where a file holds it."""

from dataclasses import replace

import pytest

from policies import untrained
from servers import Server

ARGS = {
    "db": {"url": "postgres://me:hunter2@db", "pools": [3, "/home/hunter2"]},
    "userPin": 987654,
    "api_key": 987654,
    "passengers": 4,
    "reward_shaping": True,
}
WRAPPERS = [{"name": "mine:Logged", "folder": "/home/hunter2", "every": 0.5}]


@pytest.fixture
def policy(tmp_path):
    env = {"id": "Shop-v0", "args": ARGS, "wrappers": WRAPPERS}
    settings = {"env": "Shop-v0", "env_args": ARGS, "wrappers": WRAPPERS}
    return untrained(tmp_path / "policy.onnx", env=env, settings=settings)


def test_text_and_secrets_are_withheld_and_numbers_stay(policy):
    public = policy.metadata.public()
    withheld = {"db": {"url": None, "pools": [3, None]}, "userPin": None, "api_key": None}
    assert public.env["args"] == public.settings["env_args"] == ARGS | withheld
    assert public.env["wrappers"] == public.settings["wrappers"] == [WRAPPERS[0] | {"folder": None}]
    assert public.env["id"] == "Shop-v0" and public.public() == public


def test_a_file_that_withholds_follows_one_that_does_not(policy):
    about = policy.metadata
    assert about.clash(about.public()) is None
    other = replace(about, env=about.env | {"wrappers": [WRAPPERS[0] | {"every": 2}]})
    assert "wrappers" in about.clash(other.public())


def test_no_route_publishes_them(policy, tmp_path):
    with Server(tmp_path) as server:
        assert server.get("/policy").json["env"]["args"]["passengers"] == 4
        for path in ("/policy", "/policies", "/openapi.json", "/v2/models/policy", "/"):
            answer = server.get(path)
            assert answer.status == 200
            assert b"hunter2" not in answer.body and b"987654" not in answer.body
