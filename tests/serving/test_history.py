"""Policies with memory, which their callers carry."""

import json

import numpy as np
import pytest
import tritonclient.http as triton

from kinds import PAIR
from poise import Client, create_app
from poise.errors import RequestError
from poise.service.policies.served import Served
from poise.service.questions import Question, decide_together
from policies import untrained

STATES = np.random.default_rng(0).uniform(-1, 1, (5, 2)).astype("f")
RECALL = "/policies/recall/act"
STEP = {"state": [0, 1], "action": {"gear": 5, "rest": [[0.5], [True, False]]}}


def q_values_in_process(policy):
    episode = policy.episode()
    values = []
    for state in STATES:
        values.append(policy.decide(state[None], None, [episode.memory]).q_values[0])
        episode.act(state)
    assert not np.allclose(values[-1], policy.decide(STATES[-1:], None, [None]).q_values)
    return np.array(values)


@pytest.mark.parametrize("scheme", ["http", "ws"])
def test_episodes_side_by_side_see_what_the_policys_own_do(kinds_front, scheme):
    client = Client(f"{scheme}://127.0.0.1:{kinds_front.port}/policies/recall")
    episode = client.episode()
    other = client.episode()
    values = []
    for state in STATES:
        values.append(episode.ask(state)["q_values"])
        other.act(-state)
    assert np.allclose(values, q_values_in_process(kinds_front.policies["recall"]), atol=1e-6)
    assert np.array_equal(np.float32([step["state"] for step in episode.memory]), STATES[-2:])
    with pytest.raises(RequestError, match=r'"memory": null.*client\.episode\(\)'):
        client.act(STATES[0])


@pytest.mark.parametrize("binary", [False, True])
def test_v2_carries_memory_as_text(kinds_front, binary):
    client = triton.InferenceServerClient(f"127.0.0.1:{kinds_front.port}")
    outputs = [triton.InferRequestedOutput(name, binary) for name in ("q_values", "memory")]
    memory = np.array(["null"], object)
    values = []
    for state in STATES:
        inputs = [
            triton.InferInput("memory", [1], "BYTES").set_data_from_numpy(memory, binary),
            triton.InferInput("state", [1, 2], "FP32").set_data_from_numpy(state[None], binary),
        ]
        result = client.infer("recall", inputs, outputs=outputs)
        memory = result.as_numpy("memory")
        values.append(result.as_numpy("q_values")[0])
    assert np.allclose(values, q_values_in_process(kinds_front.policies["recall"]), atol=1e-6)
    with pytest.raises(triton.InferenceServerException, match="send the input memory"):
        client.infer("recall", inputs[1:])


def test_a_batch_has_a_memory_for_each_state(kinds_front):
    memories = [None, [STEP], [STEP] * 9]
    batch = kinds_front.post({"states": [[1, 0]] * 3, "memories": memories}, RECALL).json
    singles = [kinds_front.post({"state": [1, 0], "memory": m}, RECALL).json for m in memories]
    assert batch["memories"] == [each["memory"] for each in singles]
    assert [len(memory) for memory in batch["memories"]] == [1, 2, 2]
    assert kinds_front.post({"states": [], "memories": []}, RECALL).json["memories"] == []


def test_a_memory_keeps_a_text_that_this_version_does_not_know(kinds_front):
    state = {"age": None, "sky": "hail"}
    reply = kinds_front.post({"state": state, "memory": None}, "/policies/diary/act").json
    assert reply["memory"] == [{"state": state, "action": reply["action"]}]


def test_a_policy_without_memory_takes_the_same_loop(server):
    assert server.post({"state": [0, 0, 0, 0], "memory": None}).json["memory"] is None
    assert Client(server.url).episode().act([0, 0, 0, 0]) == server.post([0] * 4).json["action"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([0, 0], '"memory": null'),
        ({"states": [[0, 0]]}, '"memories" has one for each state'),
        ({"states": [[0, 0]], "memories": None}, "memories must be a list"),
        ({"states": [[0, 0]], "memories": []}, "1 states but 0 memories"),
        ({"states": [[0, 0]] * 2, "memories": [None, 5]}, "memories[1] must be null"),
        ({"state": [0, 0], "memory": json.dumps([STEP])}, "the last reply's memory"),
        ({"state": [0, 0], "memory": [STEP | {"state": [1]}]}, "must have shape [2]"),
        ({"state": [0, 0], "memory": [STEP | {"action": 1}]}, "keys gear, rest"),
    ],
)
def test_a_wrong_memory_is_refused_with_what_to_send(kinds_front, body, words):
    reply = kinds_front.post(body, RECALL)
    assert (reply.status, reply.json["code"]) == (400, "bad_memory")
    assert words in reply.json["error"]


def test_callers_who_share_a_run_never_get_each_others_memory(kinds_front):
    served = Served("p", kinds_front.policies["recall"])
    served.shares_runs = True
    sent = [[], [None, [STEP]], [[STEP]], [None]]
    questions = [Question(served, STATES[:1], None, None, None, each) for each in sent]
    decide_together(questions)
    assert [question.made is None for question in questions] == [True, True, False, False]
    for question in questions[2:]:
        alone = served.policy.decide(STATES[:1], None, question.memories)
        assert np.allclose(question.made.q_values, alone.q_values, atol=1e-6)


def test_long_windows_make_batches_smaller_and_full_memories_fit_them(tmp_path):
    untrained(tmp_path / "p.onnx", PAIR, history=99)  # a window has 300 numbers
    app = create_app(tmp_path).test_client()

    def ask(count, memory):
        return app.post("/act", json={"states": [[0, 0]] * count, "memories": [memory] * count})

    assert ask(1200, [{"state": [0, 1], "action": 1}] * 99).status_code == 200
    assert "limit of 6,990 states" in ask(6991, None).json["error"]
    assert "too many lists" in ask(1, [[]] * 900_000).json["error"]
