"""The event-loop front: stalls, odd HTTP, and stopping."""

import signal
import socket
import time

import psutil
import pytest
from websockets.sync.client import connect

from servers import Server, eventually, raw_handshake, raw_post, read_answer


@pytest.fixture(params=[0, 1], ids=["alone", "in company"])
def company(request):
    """As a parameter of `front` itself, it would restart the session's server for each test."""
    return request.param


@pytest.fixture
def front(front, company):
    """A lone client's replies are sent at once, and others' at the end of the loop's turn."""
    others = [front.connect() for _ in range(company)]
    yield front
    for other in others:
        other.close()


def test_a_request_may_arrive_a_byte_at_a_time(front):
    connection = front.connect()
    for byte in raw_post(extra=b"Connection: Upgrade\r\nUpgrade: h2c\r\n"):
        connection.sendall(bytes([byte]))
        time.sleep(0.001)
    assert read_answer(connection).json == front.post([0, 0, 0, 0]).json


def test_pipelined_replies_keep_their_order(front):
    slow = b"GET /policies HTTP/1.1\r\nHost: x\r\n\r\n"
    data = raw_post(b"[1]") + slow + raw_post() + raw_post(b"[", b"Connection: close\r\n")
    replies = front.connect(data).makefile("rb").read()
    places = [replies.index(word) for word in (b"bad_state", b"policies", b"q_values", b"bad_json")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (raw_post(extra=b"X: " + b"a" * 2**20 + b"\r\n"), 431),
        (raw_post(extra=b"X: a\r\n" * 6000), 431),
        (b"GET /" + b"a" * 2**20, 431),
        (b"\x16\x03\x01 hello", 400),
        (b"CONNECT x:1 HTTP/1.1\r\n\r\n", 400),
        (raw_post(extra=b"Transfer-Encoding: chunked\r\n"), 400),
        (raw_post(b" " * 2**23), 413),
    ],
    ids=["long header", "many headers", "long path", "TLS", "CONNECT", "two lengths", "long body"],
)
def test_what_is_refused_gets_a_reason(front, data, status):
    answer = read_answer(front.connect(data))
    assert (answer.status, list(answer.json)) == (status, ["error", "code"])


def test_stalled_clients_hold_nobody_up_and_are_dropped():
    with Server(request_timeout=1, keep_alive=2) as server:
        stalled = [server.connect(raw_post(path=b"/policy")[:cut]) for cut in (10, -3) * 50]
        idle = server.connect()
        assert server.post().status == server.get("/policy").status == 200
        assert {read_answer(connection).status for connection in stalled} == {408}
        assert idle.recv(1) == b""


def test_sigterm_finishes_requests_in_flight_and_waits_for_no_one_else():
    with Server() as server:
        in_flight, stalled = server.connect(raw_post()[:-3]), server.connect(b"POST /a")
        idle = server.connect(raw_post())
        read_answer(idle)
        server.process.terminate()
        assert idle.recv(1) == b""
        in_flight.sendall(raw_post()[-3:])
        answer = read_answer(in_flight)
        assert (answer.status, answer.headers["connection"]) == (200, "close")
        assert read_answer(stalled).status == 408
        assert server.process.wait(10) == 0


def test_sighup_replaces_the_workers():
    with Server() as server:
        (old,) = server.workers
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: old not in server.workers)
        assert server.post().status == 200


def test_a_reply_comes_before_the_next_requests_refusal(front):
    replies = front.connect(raw_post() + b"\x16 hello").makefile("rb").read()
    assert replies.index(b"q_values") < replies.index(b"bad_request")


@pytest.mark.parametrize("data", [b"GET /policies HTTP/1.1\r\nHost: x\r\n\r\n", raw_post()])
def test_a_client_that_stops_sending_gets_its_reply(front, data):
    connection = front.connect(data)
    connection.shutdown(socket.SHUT_WR)
    assert read_answer(connection).status == 200


def test_workers_end_with_a_killed_master():
    server = Server()
    (worker,) = server.workers
    server.process.send_signal(signal.SIGKILL)
    server.process.wait()
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_repeated_header_lines_are_one_list(front):
    def status(*lines):
        return read_answer(front.connect(raw_post(extra=b"\r\n".join([*lines, b""])))).status

    assert status(b"Content-Encoding: gzip", b"Content-Encoding: identity") == 415
    assert status(b"Content-Encoding: Identity", b"Content-Encoding: IDENTITY") == 200
    assert status(b"Host: y") == 400


@pytest.mark.parametrize(("version", "first"), [(b"1.0", b"200"), (b"1.1", b"100")])
def test_only_http_1_1_is_told_to_continue(front, version, first):
    request = raw_post(extra=b"Expect: 100-Continue\r\n").replace(b"1.1", version)
    assert front.connect(request).recv(12).split()[1] == first


def test_head_has_the_length_and_no_body(front):
    replies = front.connect(b"HEAD /policy HTTP/1.0\r\n\r\n").makefile("rb").read()
    assert replies.endswith(b"length: %d\r\n\r\n" % len(front.get("/policy").body))


def test_requests_that_share_a_run_get_what_they_would_alone(front):
    bodies = [b"[0,0,0.%d,0]" % i for i in range(1, 9)] + [b"[1]"]
    bodies += [b'{"state":[0,0,1,0],"action_mask":[%d,%d]}' % (i, 1 - i) for i in (0, 1)]
    for company in (bodies, [*bodies, b"[3e38,3e38,3e38,3e38]"]):
        connections = [front.connect(raw_post()) for _ in company]
        assert all(read_answer(connection).status == 200 for connection in connections)
        front.workers[0].suspend()  # so that all arrive in one turn
        for connection, body in zip(connections, company, strict=True):
            connection.sendall(raw_post(body))
        front.workers[0].resume()
        replies = [read_answer(connection).body for connection in connections]
        assert replies == [front.post(body).body for body in company]


def test_a_stream_is_pinged_and_kept_only_while_it_answers():
    with Server(keep_alive=1) as server:
        deaf = server.connect(raw_handshake())
        with connect(f"ws://127.0.0.1:{server.port}/stream", proxy=None) as stream:
            assert b"\x89\x00" in deaf.makefile("rb").read()
            time.sleep(0.6)
            stream.send(["[0,0,", "0,0]"])
            assert "action" in stream.recv()
            assert stream.ping().wait(5)
