"""Policy files: ours, broken ones, and other tools'."""

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic

from networks import by_state_number, shaped
from poise import Policy, create_app
from poise.errors import PolicyError, RequestError
from poise.policy.resealing import reseal
from poise.service.policies.served import Served
from policies import WEIGHTS, foreign, untrained
from servers import STATE, poise

STATES = np.random.default_rng(1).normal(size=(5, 4))


def test_a_file_cut_or_changed_at_any_byte_is_refused(tmp_path):
    path = tmp_path / "policy.onnx"
    whole = untrained(path).file.content
    cuts = [whole[:end] for end in range(len(whole))]
    changes = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for content in cuts + changes:
        path.write_bytes(content)
        with pytest.raises(PolicyError, match="cannot load the policy"):
            Policy.load(path)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"),
            "git lfs pull",
        ),
        (lambda path: torch.save({}, path), "poise export"),
        (lambda path: path.mkdir(), "holds no NAME.onnx"),
    ],
)
def test_a_named_policy_never_falls_back_to_the_bundled_one(tmp_path, make, words):
    make(tmp_path / "p.onnx")
    ended = poise("serve", "--port=0", POISE_POLICY=tmp_path / "p.onnx")
    assert ended.returncode == 1 and words in ended.stderr
    assert "bundled" not in ended.stderr and "Traceback" not in ended.stderr


def test_the_bundled_policy_is_announced(server):
    assert "bundled CartPole policy" in server.log


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(PolicyError, match="upgrade Poise"):
        untrained(tmp_path / "p.onnx", format=99)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"batch": 1},
        {"dtype": "float64"},
        {"outputs": ["action"]},
        {"outputs": ["action"], "batch": 1},
        {"save_as_external_data": True, "location": "p.onnx.data"},
    ],
    ids=str,
)
def test_another_tools_file_answers_batches(tmp_path, kind):
    policy = Policy.load(foreign(tmp_path / "p.onnx", **kind))
    made = policy.decide(policy.space.encode_batch(STATES.tolist()))
    assert made.actions.tolist() == (STATES @ WEIGHTS).argmax(1).tolist()


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ({"outputs": ["q", "action"]}, "'q'.*'action'.*--onnx-output"),
        ({"ir": 99}, "IR version 99.*lower ir_version"),
    ],
)
def test_nothing_is_guessed_about_another_tools_file(tmp_path, kind, words):
    with pytest.raises(PolicyError, match=words):
        Policy.load(foreign(tmp_path / "p.onnx", **kind))


def test_whole_numbers_never_wrap_around(tmp_path):
    policy = Policy.load(foreign(tmp_path / "p.onnx", "int32", outputs=["action"]))
    with pytest.raises(RequestError, match="must be from"):
        policy.act([2**31 - 1, 0, 0, 0])


def test_an_output_can_be_chosen(tmp_path):
    path = foreign(tmp_path / "p.onnx", outputs=["q", "action"])
    assert Policy.load(path, "q").act(STATE) == Policy.load(path, "action").act(STATE)
    with pytest.raises(RequestError, match="takes no mask"):
        Policy.load(path, "action").act(STATE, [True])


def test_a_wrong_output_is_refused_even_where_there_is_only_one(tmp_path):
    with pytest.raises(PolicyError, match=r"no output 'action'.*'q'"):
        Policy.load(foreign(tmp_path / "p.onnx"), "action")


def test_a_state_that_is_one_whole_number(tmp_path):
    by_state_number(tmp_path / "lake.onnx", [3, 1, 2])
    app = create_app(tmp_path).test_client()
    assert [app.post("/act", json=state).json["action"] for state in range(3)] == [3, 1, 2]
    assert app.post("/act", json={"states": [2, 0]}).json["actions"] == [2, 3]
    assert app.post("/act", json=3).json["code"] == "bad_state"


def tag(path):
    model = onnx.load(path)
    model.metadata_props.add(key="team", value="blue")
    onnx.save(model, path)


@pytest.mark.parametrize("change", [tag, lambda path: quantize_dynamic(path, path)])
def test_a_policy_changed_on_purpose_is_served_once_sealed(tmp_path, change):
    path = tmp_path / "p.onnx"
    before = shaped(path, [32], masked=True)
    change(path)
    with pytest.raises(PolicyError, match="poise seal"):
        Policy.load(path)
    reseal(path, path)
    after = Policy.load(path)
    onnx.checker.check_model(path)
    assert after.metadata == before.metadata and after.version != before.version
    assert after.act(STATE, [1, 1]) == before.act(STATE, [1, 1])
    # Quantised, one caller's state would change another's Q-values.
    assert Served("p", after).shares_runs == (change is tag)


def test_a_torn_file_cannot_be_sealed(tmp_path):
    path = tmp_path / "p.onnx"
    whole = shaped(path).file.content
    for torn in [*(whole[:end] for end in range(len(whole))), whole[:40] + whole[50:]]:
        path.write_bytes(torn)
        with pytest.raises(PolicyError, match="cannot seal"):
            reseal(path, path)
