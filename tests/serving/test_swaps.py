"""The service follows its files."""

import json

import pytest
from gymnasium import spaces

from poise import Policy
from poise.service.policies import registry
from poise.service.policies.registry import Registry
from poise.service.policies.shelf import Shelf
from policies import foreign, put, untrained
from servers import Server, eventually


@pytest.fixture
def versions(tmp_path):
    return [untrained(tmp_path / f"v{seed}/policy.onnx", seed=seed) for seed in range(3)]


@pytest.fixture
def path(tmp_path, versions):
    (tmp_path / "live").mkdir()
    put(path := tmp_path / "live/policy.onnx", versions[0].file.content)
    return path


@pytest.fixture
def settle(monkeypatch):
    monkeypatch.setattr(registry, "SETTLING_SECONDS", 0)
    return lambda following: following.refresh() + following.refresh()


def served(following):
    return {name: each.policy.version for name, each in following.served.items()}


@pytest.mark.parametrize("flask", [False, True])
def test_swap_refuse_and_roll_back(path, versions, flask):
    with Server(path, flask) as server:
        put(path, versions[1].file.content)
        eventually(lambda: server.post().json["version"] == versions[1].version)
        put(path, versions[2].file.content[:-9])
        eventually(lambda: server.metric("poise_policy_stale"))
        assert server.metric("poise_policy_load_failures_total") == 1
        assert "checksum" in json.loads(server.log.splitlines()[-1])["reason"]
        assert server.post().json["version"] == versions[1].version
        put(path, versions[0].file.content)
        eventually(lambda: not server.metric("poise_policy_stale"))
        assert server.metric("poise_policy_workers") == 1
        assert server.post().json["version"] == versions[0].version


def test_a_dead_workers_replacement_serves_the_last_good_policy(path, versions):
    with Server(path) as server:
        put(path, versions[1].file.content)
        eventually(lambda: server.version() == versions[1].version)
        put(path, b"broken")
        (worker,) = server.workers
        worker.kill()
        eventually(lambda: worker not in server.workers)
        assert server.post().json["version"] == versions[1].version
        assert server.metric("poise_policy_workers") == 1


def test_a_file_overwritten_slowly_in_place(path, versions, settle):
    following, new = Registry(path, None), versions[1].file.content
    with path.open("r+b", buffering=0) as file:
        for start in range(0, len(new), 200):
            assert served(following) == {"policy": versions[0].version}
            file.write(new[start : start + 200])
            settle(following)
    assert served(following) == {"policy": versions[1].version}


def test_a_config_maps_symlinks(tmp_path, versions):
    (folder := tmp_path / "mounted").mkdir()
    (folder / "..data").symlink_to(tmp_path / "v0")
    (folder / "policy.onnx").symlink_to("..data/policy.onnx")
    following = Registry(folder, None)
    (folder / "..next").symlink_to(tmp_path / "v1")
    (folder / "..next").replace(folder / "..data")
    following.refresh()
    assert served(following) == {"policy": versions[1].version}


@pytest.mark.parametrize(
    "other",
    [
        {"states": spaces.Box(0, 1, (5,))},
        {"actions": 3},
        {"masked": True},
        {"features": [f"state[{i}]" for i in (1, 0, 2, 3)]},
    ],
)
def test_a_policy_that_would_break_callers_is_refused(path, versions, settle, other):
    following = Registry(path, None)
    untrained(path, **other)
    assert settle(following) == ["policy"]
    assert served(following) == {"policy": versions[0].version}


def test_policies_come_and_go_but_the_default_stays(path, versions, settle):
    following = Registry(path.parent, None)
    other = Policy.load(foreign(path.with_name("other.onnx")))
    following.refresh()
    assert "other" not in following.served  # it has no checksum, so it must lie still first
    following.refresh()
    assert served(following)["other"] == other.version
    path.with_name("other.onnx").unlink()
    path.unlink()
    assert settle(following) == ["policy"]
    assert served(following) == {"policy": versions[0].version}


def test_weights_that_come_late_are_picked_up(tmp_path, settle, monkeypatch):
    monkeypatch.setattr(registry, "RETRY_SECONDS", 0)
    following = Registry(path := foreign(tmp_path / "p.onnx"), None)
    foreign(path, save_as_external_data=True, location="w").with_name("w").rename(tmp_path / "late")
    assert settle(following) + settle(following) == ["p"]
    (tmp_path / "late").rename(tmp_path / "w")
    following.refresh()
    assert served(following) == {"p": Policy.load(path).version}


def test_a_worker_that_missed_a_good_file_learns_of_it(tmp_path, path, versions, settle):
    shelf = Shelf((tmp_path / "shelf").open("w+b"))
    quick, slow = Registry(path, None, shelf), Registry(path, None, shelf)
    put(path, versions[1].file.content)
    quick.refresh()
    put(path, b"broken")
    settle(slow)
    assert served(slow) == served(quick) == {"policy": versions[1].version}
