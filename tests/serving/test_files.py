"""Policy files: ours, broken ones, and other tools'."""

import numpy as np
import pytest
import torch

from poise import Policy
from poise.errors import PolicyError, RequestError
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
        ({"inputs": ["obs", "mask"]}, "'obs'.*'mask'"),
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
