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
    from poise.service.answering import answer
    from poise.service.api.routes import ROUTES
    from poise.service.core import Service
    from poise.service.messages import TENSOR_HEADER, Request
    from poise.service.monitoring.tally import Tally
    from poise.service.options import Options
    from poise.service.policies.registry import Registry
    from poise.service.server.front import Front
    from poise.service.server.http import HttpWire
    from poise.service.server.wire import Call, Ended

import kinds  # noqa: E402
from policies import foreign, untrained  # noqa: E402
from toys import CUES  # noqa: E402

folder = Path(tempfile.mkdtemp())
for name in ("float64", "matrix", "thousand", "discrete", "multi", "binary", "tuple", "dict"):
    untrained(folder / f"{name}.onnx", CUES[name][0], masked=name == "dict")
foreign(folder / "other.onnx", outputs=["action"])
kinds.write(folder)
for name in ("nested", "box", "diary"):  # on trial against the caller's rule
    (folder / f"{name}.onnx").rename(folder / f"{name}.candidate.onnx")
untrained(folder / "discrete.candidate.onnx", CUES["discrete"][0], seed=1)
options = Options(decision_log=folder, decision_log_bytes=10**6, explore=0.3, candidate_share=0.5)
service = Service(options, Registry(folder, None), Tally())
service.start()
TARGETS = [
    (route, name) for route in ROUTES if route.method == "POST" for name in service.registry.served
]
FRONT = Front(service)


def refuse_constant(name):
    raise AssertionError(f"{name} in a reply")


def talk(data):
    """As a connection does, with the bytes of HTTP, and then perhaps of a WebSocket."""
    wire = HttpWire(FRONT)
    while not isinstance(wire, Ended) and (wire.arrived or data):
        if not wire.arrived:
            piece = data[:50]
            data = data[50:]
            wire.feed(piece)
        elif isinstance(item := wire.arrived.popleft(), Call):
            reply = FRONT.answer(item)
            assert reply.status < 500 and wire.encode(item, reply)
            wire = Ended() if item.is_last else wire
        elif not isinstance(item, bytes):
            wire.close()
            wire = item
    wire.close()


def ask(data):
    """The first byte picks the route and the policy, or raw bytes. Binary tensors follow a NUL."""
    if data >= b"\x80":
        talk(data[1:])
        return
    route, name = TARGETS[data[0] % len(TARGETS) if data else 0]
    text, parted, tensors = (
        data[1:].partition(b"\0") if route.name == "v2_infer" else (data[1:], b"", b"")
    )
    headers = {TENSOR_HEADER: str(len(text))} if parted else {}
    reply = answer(service, route, Request("POST", headers, text + tensors, {"policy": name}))
    assert reply.status < 500
    json.loads(
        reply.body[: int(dict(reply.headers).get(TENSOR_HEADER, 2**30))],
        parse_constant=refuse_constant,
    )


def bodies_of_a_kind(route, policy, state):
    mask = [1] * policy.output_size
    episode = policy.episode()
    episode.act(state, mask)
    memory = episode.memory
    action = policy.form.space.example()
    if policy.space.by_name:
        state = dict.fromkeys(policy.metadata.features, 0)
    if route.name == "act":
        one = {"state": state, "action_mask": mask, "memory": memory, "episode": 1}
        two = {"states": [state, state], "memories": [None, memory], "episodes": ["a", None]}
        yield json.dumps(one | {"default_action": action}).encode()
        yield json.dumps(two | {"default_actions": [action, action]}).encode()
        return
    text = json.dumps(memory).encode()
    texts = {"datatype": "BYTES", "shape": [1]}
    inputs = [
        texts | {"name": "state", "data": [json.dumps(state)]},
        texts | {"name": "memory", "parameters": {"binary_data_size": 4 + len(text)}},
    ]
    body = {"inputs": inputs, "parameters": {"binary_data_output": True}}
    yield json.dumps(body).encode() + b"\0" + len(text).to_bytes(4, "little") + text


def valid_bodies(route, name):
    if route.name == "reward":
        yield b'[{"decision": "a", "reward": 1, "id": 7},{"episode":1, "reward": 0, "done": true}]'
        return
    space = service.registry.served[name].policy.space
    state, row = space.example(), space.encode(space.example())
    if name in kinds.NAMES:
        yield from bodies_of_a_kind(route, service.registry.served[name].policy, state)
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
HANDSHAKE = (
    b"GET /policies/discrete/stream HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\n"
    b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
CONVERSATIONS = [
    HANDSHAKE + b"\x81\x81\0\0\0\x001" + b"\x89\x80\0\0\0\0" + b"\x88\x80\0\0\0\0",
    b"POST /policies/discrete/act HTTP/1.1\r\nExpect: 100-continue\r\nX-Request-ID: a\r\n"
    b"Transfer-Encoding: chunked\r\n\r\n1\r\n1\r\n0\r\n\r\nHEAD /page/map.js HTTP/1.0\r\n\r\n",
    b"POST http://x/policies/discrete/act?a HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
    b"Content-Length: 1\r\n\r\n1OPTIONS /act HTTP/1.1\r\nAccess-Control-Request-Headers: a\r\n\r\n",
]
for number, conversation in enumerate(CONVERSATIONS):
    (corpus / f"raw-{number}").write_bytes(b"\x80" + conversation)
atheris.Setup([*sys.argv, str(corpus), f"-artifact_prefix={folder}/"], ask)
atheris.Fuzz()
