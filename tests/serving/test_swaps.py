"""The service follows its files."""

import errno
import json
import logging
import os

import pytest
from gymnasium import spaces

from networks import endless, greedy, shaped, zip_map
from poise import Policy, create_app
from poise.errors import PolicyError
from poise.policy.model_file import ModelFile
from poise.service.policies import registry, taster
from poise.service.policies.registry import Registry
from poise.service.policies.shelf import Shelf
from poise.service.policies.source import Source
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


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (zip_map, "is no array"),
        (endless, "gave no answer"),
        (greedy, "cannot take this state"),
        (os.mkfifo, "not a plain file"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
        (lambda path: shaped(path, seen={"low": [0]}), "cannot be used"),
        (lambda path: shaped(path, env={"wrappers": [3]}), "cannot be used"),
    ],
)
def test_an_odd_file_is_refused_alone(path, versions, settle, monkeypatch, caplog, make, words):
    monkeypatch.setattr(taster, "SECONDS", 1 if make is endless else 10)
    monkeypatch.setattr(logging.getLogger("poise"), "propagate", True)
    following = Registry(path.parent, None)
    make(path.with_name("odd.onnx"))
    put(path, versions[1].file.content)
    assert settle(following) == ["odd"]
    (reason,) = {record.reason for record in caplog.records if hasattr(record, "reason")}
    assert words in reason and "\n" not in reason
    for each in (following, Registry(path.parent, None)):
        assert (served(each), each.refused) == ({"policy": versions[1].version}, {"odd"})


def test_a_name_that_is_not_text_harms_no_listing(path, versions):
    put(path.with_name(os.fsdecode(b"caf\xe9.onnx")), versions[1].file.content)
    app = create_app(path.parent).test_client()
    assert {app.get(each).status_code for each in ("/policies", "/metrics", "/openapi.json")} == {
        200
    }


def test_a_swap_that_could_not_be_undone_is_not_taken(path, versions, settle):
    masked = untrained(path, masked=True)
    following = Registry(path, None)
    put(path, versions[0].file.content)
    assert settle(following) == ["policy"]
    put(path, masked.file.content)
    assert (settle(following), served(following)) == ([], {"policy": masked.version})


@pytest.mark.parametrize("second", ["another", "policy"])
@pytest.mark.parametrize("writable", [True, False])
def test_a_restart_does_not_move_act(path, versions, settle, monkeypatch, second, writable):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    if not writable:
        monkeypatch.setattr(Source, "name_default", refuse)
    path.rename(path.with_name("first.onnx"))
    following = Registry(path.parent, None)
    put(path.with_name(f"{second}.onnx"), versions[1].file.content)
    settle(following)
    assert following.default == Registry(path.parent, None).default
    assert (following.default == "first") == writable


def test_a_start_needs_the_policy_at_act(path, versions):
    put(path.with_name("other.onnx"), versions[1].file.content)
    path.write_bytes(b"broken")
    with pytest.raises(PolicyError, match=r"cannot load the policy .*policy\.onnx"):
        Registry(path.parent, None)
    path.with_name(".default").write_text("other\r\n", "utf-16")
    assert Registry(path.parent, None).default == "other"
    path.with_name(".default").write_text("gone")
    with pytest.raises(PolicyError, match="names gone, which is missing"):
        Registry(path.parent, None)


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs a file in memory")
def test_the_shelf_holds_only_the_latest_files():
    with os.fdopen(os.memfd_create("test"), "r+b") as file:
        shelf = Shelf(file)
        for i in range(20):
            shelf.put(f"p{i % 2}", ModelFile(bytes([i]) * 10**6, {}))
        assert [shelf.get(name).content[-1] for name in ("p0", "p1")] == [18, 19]
        assert os.fstat(file.fileno()).st_blocks * 512 < 3e6


def test_a_retired_policy_leaves_the_metrics(path, versions):
    put(other := path.with_name("other.onnx"), versions[1].file.content)
    with Server(path.parent, workers=2) as server:
        server.post([9, 0, 0, 0], "/policies/other/act")
        assert server.metric("poise_unfamiliar_total", policy="other") == 1
        other.unlink()
        eventually(lambda: b'"other"' not in server.get("/metrics").body)


def test_plain_gunicorns_metrics_are_right_after_a_worker_is_replaced(tmp_path, path, versions):
    with Server(path, flask=True, workers=2, metrics_in=tmp_path) as server:
        eventually(lambda: server.metric("poise_policy_workers") == 2)
        server.post()
        put(path, b"broken")
        eventually(lambda: server.metric("poise_policy_load_failures_total") == 2)
        old = server.workers
        for worker in old:
            worker.suspend()  # so that they die thinking it stale
        put(path, versions[1].file.content)
        for worker in old:
            worker.kill()
        eventually(lambda: not set(old) & set(server.workers))
        eventually(lambda: server.metric("poise_policy_workers", version=versions[1].version) == 2)
        assert server.metric("poise_policy_workers") == 2
        assert (server.metric("poise_policy_stale"), server.metric("poise_actions_total")) == (0, 1)
