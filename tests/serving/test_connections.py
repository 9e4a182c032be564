"""The event-loop front: stalls, odd HTTP, and stopping."""

import signal
import socket
import time

import psutil
import pytest

from servers import Server, eventually, raw_post, read_answer


@pytest.fixture(params=[0, 1], ids=["alone", "in company"])
def front(front, request):
    """A lone client's replies are sent at once, and others' at the end of the loop's turn."""
    others = [front.connect() for _ in range(request.param)]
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
