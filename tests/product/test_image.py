"""The image, in real containers."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import chain
from networks import shaped
from policies import put, untrained
from servers import ROOT, Http, environment, eventually, free_port, poise

pytestmark = pytest.mark.image


def docker(*arguments):
    return subprocess.check_output(["docker", *map(str, arguments)], text=True).strip()


@pytest.fixture(scope="module")
def image():
    docker("build", "-t", "poise-test", ROOT)
    return "poise-test"


@contextmanager
def container(*arguments, inner_port=8000):
    service = Http(free_port())

    def answers():
        with suppress(OSError):
            return service.get("/ready").status == 200

    service.id = docker(
        "run", "-d", "--read-only", "-p", f"127.0.0.1:{service.port}:{inner_port}", *arguments
    )
    try:
        eventually(answers, 60)
        yield service
    finally:
        docker("rm", "-f", service.id)


def is_healthy(name):
    _, *check = json.loads(docker("inspect", name))[0]["Config"]["Healthcheck"]["Test"]
    return subprocess.run(["docker", "exec", name, *check]).returncode == 0


def children(name):
    """The master's, by their ids within the container."""
    return docker("exec", name, "cat", "/proc/1/task/1/children").split()


@pytest.mark.parametrize("flags", [["--port=9001"], ["--host=::", "--port=9001"]])
def test_the_health_check_follows_the_flags(image, flags):
    with container(image, "poise", "serve", *flags, inner_port=9001) as service:
        assert is_healthy(service.id)
        docker("exec", service.id, "sh", "-c", f"kill -STOP {' '.join(children(service.id))}")
        assert not is_healthy(service.id)


def test_500_policies_and_swaps_of_a_100_mb_one(image, tmp_path):
    """With Docker's 64 MB of /dev/shm, and no other folder to write in."""
    folder = tmp_path / "live"
    small = shaped(folder / "p0.onnx", hidden=[256, 256])
    for i in range(1, 499):
        (folder / f"p{i}.onnx").write_bytes(small.file.content)
    large = [shaped(tmp_path / f"{seed}.onnx", [5000, 5000], seed=seed) for seed in range(3)]
    assert len(large[0].file.content) > 100e6 and 500 * len(small.file.content) > 64 << 20
    put(folder / "large.onnx", large[0].file.content)

    def serves(policy):
        return service.metric("poise_policy_workers", policy="large", version=policy.version) == 2

    with container("-v", f"{folder}:/policy:ro", "-e", "POISE_WORKERS=2", image) as service:
        assert (
            int(docker("exec", service.id, "df", "--output=size", "/dev/shm").split()[1]) <= 65536
        )
        assert all(service.post(path=f"/policies/p{i}/act").status == 200 for i in range(499))
        for policy in [*large[1:], *large]:
            started = time.perf_counter()
            put(folder / "large.onnx", policy.file.content)
            eventually(lambda: serves(policy), 60)
            print(f"both workers swapped in {time.perf_counter() - started:.1f} s")
        put(folder / "large.onnx", b"broken")
        old = children(service.id)
        docker("exec", service.id, "sh", "-c", f"kill -KILL {' '.join(old)}")
        eventually(lambda: not set(old) & set(children(service.id)))
        eventually(lambda: serves(large[2]), 60)
        assert service.post(path="/policies/large/act").json["version"] == large[2].version
        assert service.metric("poise_policy_workers") == 1000
        assert service.metric("poise_actions_total") == 500
        assert docker("exec", service.id, "ls", "-A", "/dev/shm") == ""


def test_it_serves_cartpole_and_stops_at_once(image):
    with container("--cpus=1", "-e", "PORT=9000", image, inner_port=9000) as service:
        assert (
            json.loads(poise("play", "--url", service.url, "--json").stdout)["mean_return"] == 500
        )
        assert service.metric("poise_policy_workers") == 1
        assert docker("exec", service.id, "id", "-u") != "0"
        assert is_healthy(service.id)
        with service.connect(b"POST /act"):
            started = time.perf_counter()
            docker("stop", service.id)
        print(
            f"stopped in {(seconds := time.perf_counter() - started):.2f} s, with a stalled client"
        )
        assert seconds < 2 and docker("inspect", "-f", "{{.State.ExitCode}}", service.id) == "0"


def test_it_is_small_and_has_no_torch(image):
    ours, base = (
        int(docker("inspect", "-f", "{{.Size}}", name)) for name in (image, "python:3.11-slim")
    )
    print(f"it adds {(ours - base) / 1e6:.0f} MB")
    assert ours - base <= 250e6
    assert "torch" not in docker("run", "--rm", image, "pip", "list")


def test_plain_gunicorn_serves_in_it(image):
    with container(image, "gunicorn", "poise:create_app()") as service:
        assert service.post().json["action"] in (0, 1)


def test_a_users_policy_is_mounted_or_copied(image, tmp_path):
    version = untrained(tmp_path / "policy.onnx").version
    with container(
        "-v", f"{tmp_path / 'policy.onnx'}:/p.onnx:ro", "-e", "POISE_POLICY=/p.onnx", image
    ) as service:
        assert service.version() == version
    with container("-v", f"{tmp_path / 'policy.onnx'}:/policy/policy.onnx:ro", image) as service:
        assert service.version() == version
    (tmp_path / "Dockerfile").write_text(f"FROM {image}\nCOPY policy.onnx /policy/\n")
    docker("build", "-t", "poise-test-own", tmp_path)
    with container("poise-test-own") as service:
        assert service.version() == version


def test_the_second_target_trains(tmp_path):
    index = f"--build-arg=TORCH_INDEX={os.environ.get('TORCH_INDEX', '')}"
    docker("build", "--target=train", index, "-t", "poise-test-train", ROOT)
    user = f"--user={os.getuid()}:{os.getgid()}"
    assert "was met" in docker("run", "--rm", user, "-v", f"{tmp_path}:/job", "poise-test-train")
    assert (tmp_path / "runs/CartPole-v1/policy.onnx").exists()


def test_one_compose_file_runs_the_whole_loop(tmp_path):
    """COMPOSE names another command than `docker compose`."""
    compose = [*os.environ.get("COMPOSE", "docker compose").split(), "-f", "loop.compose.yaml"]
    service = Http(free_port())
    rng = np.random.default_rng(0)
    with (tmp_path / "past.csv").open("w") as past:
        chain.write_past(past, 100, rng)
    variables = environment(
        LOOP=tmp_path, OWNER=os.getuid(), POISE_API_KEY="k", PORT=service.port, EVERY=1
    )
    variables["REWARD_WINDOW"] = "0s"

    def run(*arguments):
        subprocess.run([*compose, *arguments], cwd=ROOT / "deploy", env=variables, check=True)

    def is_ready():
        with suppress(OSError):
            return service.get("/ready").status == 200

    def is_promoted():
        chain.four_weeks(service.url, chain.CHEAP, rng, key="k")
        time.sleep(2)
        return (tmp_path / "live/policy.onnx").exists()

    try:
        run("up", "--build", "--detach")
        eventually(is_ready, 120)
        assert service.post({"episode": "e", "reward": 1}, "/reward").status == 401
        eventually(is_promoted, 400)
    finally:
        run("down")
    assert "clearly better" in poise("report", tmp_path / "decisions", "--reward-window=0s").stdout
