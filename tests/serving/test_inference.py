"""The Open Inference Protocol, with Triton's own client."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from poise import Policy
from servers import STATE


def client(server):
    return triton.InferenceServerClient(f"127.0.0.1:{server.port}")


def tensor(name, array, **how):
    made = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, **how)


def test_health_and_metadata(server):
    asking = client(server)
    assert asking.is_server_live() and asking.is_server_ready()
    assert asking.is_model_ready("cartpole", server.version())
    assert not asking.is_model_ready("cartpole", "1") and not asking.is_model_ready("other")
    assert asking.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    inputs = asking.get_model_metadata("cartpole")["inputs"]
    assert inputs == [{"name": "state", "datatype": "FP32", "shape": [-1, 4]}]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_infer_gives_what_act_gives(server, binary, dtype):
    states = np.random.default_rng(0).normal(0, 0.05, (7, 4)).astype(dtype)
    outputs = (
        None if binary else [triton.InferRequestedOutput(n, False) for n in ("action", "q_values")]
    )
    inputs = [tensor("state", states, binary_data=binary)]
    result = client(server).infer("cartpole", inputs, outputs=outputs, request_id="r1")
    expected = server.post({"states": states.tolist()}).json
    assert result.as_numpy("action").tolist() == expected["actions"]
    assert np.array_equal(result.as_numpy("q_values"), np.float32(expected["q_values"]))
    assert result.get_response()["id"] == "r1"


def test_images_travel_as_bytes(zoo, zoo_server):
    images = np.random.default_rng(0).integers(0, 256, (200, 4, 84, 84), np.uint8)  # over 4 MiB
    result = client(zoo_server).infer("image", [tensor("state", images)])
    assert np.array_equal(
        result.as_numpy("q_values"), Policy.load(zoo / "image.onnx").decide(images).q_values
    )


def test_masks_and_categories_are_checked_here_too(zoo_server):
    asking, state = client(zoo_server), tensor("state", np.float32([[90, 3, 0, 2]]))
    mask = tensor("action_mask", np.arange(9)[None] == 4)
    assert asking.infer("bakery", [state, mask]).as_numpy("action") == [4]
    with pytest.raises(InferenceServerException, match="trained with action masks"):
        asking.infer("bakery", [state])
    with pytest.raises(InferenceServerException, match="from 0 to 6"):
        asking.infer("bakery", [tensor("state", np.float32([[90, 3, 0, 7]])), mask])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": "obs"}, "must be state"),
        ({"shape": [4]}, "shape [batch, 4], got [4]"),
        ({"shape": [-1, 4]}, "shape must be"),
        ({"datatype": "FP128"}, "none of BOOL"),
        ({"data": [0, 0, 0]}, "4 numbers"),
        ({"data": [0, 0, 0, True]}, "4 numbers"),
        ({"data": [0, 0, 0, 1e39]}, "finite"),
        ({"parameters": {"binary_data_size": 16}}, "16 bytes"),
    ],
)
def test_a_wrong_tensor_is_explained(server, change, words):
    state = {"name": "state", "datatype": "FP32", "shape": [1, 4], "data": [STATE]}
    answer = server.post(json.dumps({"inputs": [state | change]}), "/v2/models/cartpole/infer")
    assert answer.status == 400 and words in answer.json["error"]
