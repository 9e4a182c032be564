"""Real servers on loopback, and the command, as users run them."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from prometheus_client.parser import text_string_to_metric_families
from websockets.frames import Frame, Opcode

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
STATE = [0.01, -0.02, 0.03, 0.04]


def environment(**variables):
    dropped = ("POISE_", "PORT", "PYTHONDONTWRITEBYTECODE")  # or each process would compile Poise
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    modules = os.pathsep.join([str(ROOT / "tests/support"), str(ROOT / "examples")])
    paths = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": modules}
    return inherited | paths | {name: str(value) for name, value in variables.items()}


def poise(*arguments, cwd=None, **variables):
    command = [BIN / "poise", *map(str, arguments)]
    env = environment(**variables)
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=600)


def eventually(check, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Http:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def request(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(
                method, path, body, {k.replace("_", "-"): v for k, v in headers.items()}
            )
            reply = connection.getresponse()
            return Answer(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, path, **headers):
        return self.request("GET", path, **headers)

    def post(self, body=STATE, path="/act", **headers):
        data = json.dumps(body) if isinstance(body, dict | list | int | float) else body
        return self.request(
            "POST", path, data.encode() if isinstance(data, str) else data, **headers
        )

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        connection.sendall(data)
        return connection

    def version(self, name=None):
        return self.get(f"/policies/{name}" if name else "/policy").json.get("version")

    def schemathesis(self):
        kinds = ("status_code", "content_type", "response_schema")
        checks = ",".join(["not_a_server_error", *(f"{kind}_conformance" for kind in kinds)])
        return [BIN / "schemathesis", "run", f"{self.url}/openapi.json", f"--checks={checks}"]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


class Server(Http):
    """`poise serve`, or with `flask=True` the Flask app under plain gunicorn."""

    def __init__(self, policy=None, flask=False, workers=1, port=None, metrics_in=None, **options):
        super().__init__(port or free_port())
        options |= {"policy": policy} if policy else {}
        variables = {f"POISE_{name.upper()}": value for name, value in options.items()}
        shared = {"PROMETHEUS_MULTIPROC_DIR": metrics_in} if metrics_in else {}
        command = [BIN / "poise", "serve", f"--port={self.port}"]
        if flask:
            address = f"--bind=127.0.0.1:{self.port}"
            command = [BIN / "gunicorn", "poise:create_app()", address, "--no-control-socket"]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 - lives as long as the server
        self.process = subprocess.Popen(
            [*command, f"--workers={workers}"],
            stderr=self._log,
            env=environment(**variables | shared),
            start_new_session=True,  # so that a test may signal its whole group
        )
        eventually(lambda: listens(self.port) or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log
        assert self.get("/health").status == 200

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def workers(self):
        return psutil.Process(self.process.pid).children()

    def stop(self):
        self.process.terminate()
        return self.process.wait(20)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log, self.log


@contextmanager
def nginx(folder, replicas, site=None):
    """deploy/nginx.conf, or a site with its ports, before these replicas. Gives its URL."""
    port = free_port()
    site = site or (ROOT / "deploy/nginx.conf").read_text()
    for usual, own in enumerate([port, *replicas], 8000):
        site = site.replace(f":{usual} ", f":{own} ").replace(f":{usual};", f":{own};")
    kinds = "client_body proxy fastcgi uwsgi scgi".split()
    folders = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {folders} {site} }}")
    command = ["nginx", "-e", folder / "nginx.log", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: listens(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def read_answer(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return Answer(reply.status, reply.headers, reply.read())


def raw_get(path):
    return b"GET %b HTTP/1.1\r\nHost: x\r\n\r\n" % path


def raw_handshake(path=b"/stream"):
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    return raw_get(path)[:-2] + upgrade + b"Sec-WebSocket-Key: %b==\r\n\r\n" % (b"A" * 22)


def raw_message(body=b"[0,0,0,0]", opcode=Opcode.TEXT, fin=True):
    return Frame(opcode, body, fin).serialize(mask=True)


def pour(connection, data, seconds):
    """Send the data again and again, never reading, until the service takes no more."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.settimeout(0.3)
    deadline = time.monotonic() + seconds
    with suppress(OSError):
        while time.monotonic() < deadline:
            connection.sendall(data)


def peak_megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def raw_post(body=b"[0,0,0,0]", extra=b"", path=b"/act"):
    head = b"POST %b HTTP/1.1\r\nHost: x\r\n%bContent-Length: %d\r\n\r\n"
    return head % (path, extra, len(body)) + body
