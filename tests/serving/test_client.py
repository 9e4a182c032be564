"""poise.Client, over HTTP and over the stream."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from websockets.sync.client import connect

from poise import Client, Policy
from poise.errors import RequestError, ServiceError, UsageError
from poise.policy.policy import BUNDLED
from servers import STATE, Server, free_port

SCHEMES = pytest.mark.parametrize("scheme", ["http", "ws"])


@SCHEMES
def test_it_acts_as_the_policy_does_from_any_thread(front, scheme):
    states = np.random.default_rng(0).normal(0, 0.1, (4, 200)).astype("f").T  # rows with gaps
    with Client(f"{scheme}://127.0.0.1:{front.port}") as client, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(client.act, states)) == list(map(Policy.load(BUNDLED).act, states))
        with pytest.raises(RequestError, match="shape") as refusal:
            client.act([1, 2])
        assert refusal.value.code == "bad_state"
        assert client.act(STATE, np.array([True, False])) == 0
        assert client.describe()["env"]["id"] == "CartPole-v1"


@SCHEMES
def test_a_named_policy(zoo, zoo_front, scheme):
    image = np.random.default_rng(0).integers(0, 256, (4, 84, 84), np.uint8)
    client = Client(f"{scheme}://127.0.0.1:{zoo_front.port}/policies/image")
    assert client.act(image) == Policy.load(zoo / "image.onnx").act(image)
    assert client.describe()["name"] == "image"


@pytest.mark.parametrize(
    "form", ["127.0.0.1:{}", "http://127.0.0.1:{}/", " http://127.0.0.1:{}/act"]
)
def test_urls_as_people_type_them(server, form):
    client = Client(form.format(server.port))
    assert [client.act(STATE), client.act(STATE)] == [server.post().json["action"]] * 2


def test_it_outlives_a_restart():
    with Server() as first:
        clients = [Client(f"{scheme}://127.0.0.1:{first.port}") for scheme in ("http", "ws")]
        before = [client.act(STATE) for client in clients]
    with Server(port=first.port):
        assert [client.act(STATE) for client in clients] == before


@SCHEMES
def test_it_says_what_is_wrong(scheme):
    with pytest.raises(ServiceError, match=r"nothing listens at .*poise serve"):
        Client(f"{scheme}://127.0.0.1:{free_port()}").act(STATE)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(ServiceError, match="within"),
    ):
        Client(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1).act(STATE)
    with pytest.raises(UsageError, match="looks like"):
        Client(f"{scheme}://127.0.0.1:port")


def test_the_stream_has_the_messages_of_act(front):
    bodies = [json.dumps(STATE), "[1]", "", json.dumps({"states": [STATE] * 10_000}), b"[0,0,0,0]"]
    with connect(f"ws://127.0.0.1:{front.port}/stream", proxy=None) as stream:
        for body in bodies:  # all before any reply, and the replies keep their order
            stream.send(body)
        for body in bodies:
            assert stream.recv().encode() == front.post(body).body
