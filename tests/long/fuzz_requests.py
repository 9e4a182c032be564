"""Fuzz request decoding, guided by coverage: fuzz_requests.py -max_total_time=1800

It needs `pip install atheris`. Any reply but a 200 or a 4xx with valid JSON is a finding.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

sys.path[:0] = [str(Path(__file__).parents[2] / folder) for folder in ("tests/support", "examples")]
with atheris.instrument_imports(include=["poise"]):
    from poise.service.api.routes import ROUTES
    from poise.service.core import Service
    from poise.service.messages import TENSOR_HEADER, Request
    from poise.service.options import Options
    from poise.service.registry import Registry

from policies import foreign, untrained  # noqa: E402
from toys import CUES  # noqa: E402

folder = Path(tempfile.mkdtemp())
for name in ("float64", "matrix", "thousand", "discrete", "multi", "binary", "tuple", "dict"):
    untrained(folder / f"{name}.onnx", CUES[name][0], masked=name == "dict")
foreign(folder / "other.onnx", outputs=["action"])
service = Service(
    Options(decision_log=folder, decision_log_bytes=10**6), Registry(folder, None, None)
)
service.start()
TARGETS = [(route, name) for route in ROUTES if route.method == "POST" for name in service.served]


def refuse_constant(name):
    raise AssertionError(f"{name} in a reply")


def ask(data):
    """The first byte picks the route and the policy. Binary tensors follow a NUL."""
    route, name = TARGETS[data[0] % len(TARGETS) if data else 0]
    text, parted, tensors = (
        data[1:].partition(b"\0") if route.name == "v2_infer" else (data[1:], b"", b"")
    )
    headers = {TENSOR_HEADER: str(len(text))} if parted else {}
    reply = service.answer(route, Request("POST", headers, text + tensors, {"policy": name}))
    assert reply.status < 500
    json.loads(
        reply.body[: int(dict(reply.headers).get(TENSOR_HEADER, 2**30))],
        parse_constant=refuse_constant,
    )


def valid_bodies(route, name):
    space = service.served[name].policy.space
    state, row = space.example(), space.encode(space.example())
    if route.name == "act":
        yield json.dumps({"state": state, "action_mask": [1, True]}).encode()
        yield json.dumps({"states": [state, state], "action_masks": [[1, 0], [0, 1]]}).encode(
            "utf-16"
        )
        yield json.dumps({"states": [state, state]}).encode()
        return
    tensor = {"name": "state", "datatype": "FP32", "shape": row.shape}
    mask = {"name": "action_mask", "datatype": "BOOL", "shape": [1, 2], "data": [True, False]}
    yield json.dumps({"id": "a", "inputs": [tensor | {"data": row.tolist()}, mask]}).encode()
    outputs = [{"name": "action", "parameters": {"binary_data": True}}]
    inputs = [tensor | {"parameters": {"binary_data_size": row.nbytes}}]
    yield json.dumps({"inputs": inputs, "outputs": outputs}).encode() + b"\0" + row.tobytes()


(corpus := folder / "corpus").mkdir()
for index, target in enumerate(TARGETS):
    for number, body in enumerate(valid_bodies(*target)):
        (corpus / f"{index}-{number}").write_bytes(bytes([index]) + body)
atheris.Setup([*sys.argv, str(corpus), f"-artifact_prefix={folder}/"], ask)
atheris.Fuzz()
