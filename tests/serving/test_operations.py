"""Keys, origins, metrics, logs, options and the OpenAPI document."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from poise import Client
from poise.errors import RequestError
from poise.service.options import Options
from servers import STATE, Server, eventually, poise

KEY, ORIGIN = "s3cr3t-key", "https://app.example"
BEARER = {"authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module", params=[False, True], ids=["front", "flask"])
def guarded(request):
    options = {
        "api_key": f"{KEY}\n",
        "allow_origin": f"{ORIGIN}/,https://b.example",
        "access_log": 1,
    }
    with Server(flask=request.param, **options) as server:
        yield server


def test_the_key_guards_all_but_the_probes(guarded):
    for path in ("/policy", "/policies", "/metrics", "/openapi.json", "/v2/models/cartpole", "/x"):
        assert guarded.get(path).status == 401
        assert guarded.get(path, **BEARER).status != 401
    for wrong in ("", "Bearer", f"Bearer {KEY}x", f"Basic {KEY}", "Bearer é"):
        assert guarded.post(authorization=wrong).headers["www-authenticate"] == "Bearer"
    assert guarded.post(path="/v2/models/cartpole/infer").status == 401
    assert guarded.post(**BEARER).status == 200
    for path in ("/health", "/ready", "/v2/health/live", "/v2/health/ready"):
        assert guarded.get(path).status == 200
    assert KEY not in guarded.log


def test_origins(guarded, server):
    def shared(answer):
        return answer.headers["access-control-allow-origin"]

    assert (
        shared(guarded.post(origin=ORIGIN, **BEARER))
        == shared(guarded.post(origin=ORIGIN))
        == ORIGIN
    )
    assert shared(guarded.post(b"", origin=ORIGIN, content_length=10**8)) == ORIGIN
    preflight = guarded.request("OPTIONS", "/act", origin=ORIGIN)
    assert (preflight.status, shared(preflight)) == (204, ORIGIN)
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    asking = {"origin": ORIGIN, "access_control_request_headers": "traceparent,x-team"}
    allowed = guarded.request("OPTIONS", "/act", **asking).headers["access-control-allow-headers"]
    assert "traceparent" in allowed and "x-team" in allowed
    assert shared(guarded.post(origin="https://else.example", **BEARER)) is None
    assert shared(server.post(origin=ORIGIN)) is None


def test_the_access_log_is_json(guarded):
    assert guarded.post(x_request_id='a"b', **BEARER).headers["x-request-id"] == 'a"b'
    entry = json.loads(guarded.log.splitlines()[-1])
    assert (entry["route"], entry["status"], entry["request_id"]) == ("act", 200, 'a"b')


def test_the_stream_checks_key_and_origin():
    with Server(api_key=KEY) as server:
        url = f"ws://127.0.0.1:{server.port}"
        with pytest.raises(RequestError, match="API key"):
            Client(url).act(STATE)
        assert Client(url, KEY).act(STATE) == server.post(**BEARER).json["action"]
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"{url}/stream", origin=ORIGIN, additional_headers=BEARER, proxy=None)
        assert all(json.loads(line)["time"] for line in server.log.splitlines())


def test_metrics_add_up_over_workers_even_dead_ones():
    with Server(workers=2) as server:
        eventually(lambda: server.metric("poise_policy_workers") == 2)
        for resting in server.workers:  # so that each worker answers some
            resting.suspend()
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(server.post, [{"state": STATE, "action_mask": [0, 1]}] * 20 + ["["]))
            resting.resume()
        server.post({"states": [STATE] * 3, "action_masks": [[1, 0]] * 3})
        resting.kill()
        eventually(lambda: resting not in server.workers)
        assert server.metric("poise_request_seconds_count", route="act", status="200") == 41
        assert server.metric("poise_request_seconds_count", status="400") == 2
        assert [server.metric("poise_actions_total", action=action) for action in "01"] == [3, 40]


def test_options_come_from_variables(monkeypatch):
    monkeypatch.setenv("PORT", "9000")
    monkeypatch.setenv("POISE_MAX_BATCH", "1_000")
    monkeypatch.setenv("POISE_PORT", "tcp://192.0.2.1:80")  # as Kubernetes sets it
    assert Options.from_environment() == Options(port=9000, max_batch=1000)
    given = Options.from_environment(max_batch="5", allow_origin=ORIGIN, decision_log="log")
    assert (given.max_batch, given.origins, given.decision_log.name) == (5, {ORIGIN}, "log")


def test_what_stops_a_start(front, tmp_path):
    (tmp_path / "file").touch()
    for ended, status, words in [
        (poise("serve", f"--port={front.port}"), 1, "Address already in use"),
        (poise("serve", "--port=0", POISE_API_KEY=""), 2, "key is empty"),
        (poise("serve", "--port=0", POISE_POLICY=""), 2, "POISE_POLICY is empty"),
        (poise("serve", "--port=0", POISE_WORKERS="many"), 2, "POISE_WORKERS"),
        (poise("serve", "--port=0", "--decision-log", tmp_path / "file"), 1, "decision log"),
    ]:
        assert (ended.returncode, words in ended.stderr) == (status, True), ended.stderr


def test_replies_follow_the_openapi_document(zoo_front, tmp_path):
    command = zoo_front.schemathesis()
    limits = ["--max-examples=10", "--seed=1", "--phases=examples,fuzzing"]
    paths = "--include-path-regex=bakery|other|offset|^/[a-z]+$"
    ended = subprocess.run([*command, *limits, paths], capture_output=True, text=True, cwd=tmp_path)
    assert ended.returncode == 0, ended.stdout
