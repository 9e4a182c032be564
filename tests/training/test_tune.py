"""`poise tune`, on a local file and on a real PostgreSQL."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import tomllib
from pathlib import Path

import optuna
import pytest
from PIL import Image

from poise.errors import UsageError
from poise_training import train
from poise_training.settings import Settings
from poise_training.tuning.space import ranges
from servers import BIN, environment, eventually, free_port, poise

POSTGRES = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
TINY = """
env = "toys:Cue-v0"
steps = 600
hidden = [16]
batch_size = 16
gamma = 0.5
update_every = 8
final_episodes = 8
n_step = 1
explore_hold = 1
"""


@pytest.fixture
def postgres():
    folder, port = tempfile.mkdtemp(), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [POSTGRES[-1] / program, "-D", folder, *arguments]
        subprocess.run(command, check=True, user=user, cwd="/", stdout=subprocess.DEVNULL)

    run("initdb", "--auth=trust", "--username=poise", "--no-sync")
    run("pg_ctl", "start", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
    yield f"postgresql+psycopg2://poise@127.0.0.1:{port}/postgres"
    run("pg_ctl", "stop", "-m", "immediate")
    shutil.rmtree(folder)


def start(folder, *arguments):
    command = [BIN / "poise", "tune", "--config=s.toml", "--jobs=1", "--json", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=environment(), text=True, **pipes)


def trials(url):
    return optuna.load_study(study_name=None, storage=url).trials


def test_a_search_outlives_crashes_and_an_interruption(tmp_path):
    start_badly = 'wrappers = [{name = "toys:Crashing"}]\nlearning_rate = 1e-9'
    search = "[search]\nlearning_rate = {low = 5e-3, high = 2e-2}"
    (tmp_path / "s.toml").write_text(f"{TINY}{start_badly}\n{search}")
    with start(tmp_path, "--trials=3") as first:
        next(line for line in first.stderr if line.startswith("Trial 0"))
        first.send_signal(signal.SIGINT)
        assert first.wait() == 130
    (tmp_path / "crash").touch()
    ended = poise("tune", "--config=s.toml", "--trials=3", "--jobs=2", "--json", cwd=tmp_path)
    found = json.loads(ended.stdout)
    assert "Trial 0" not in ended.stderr and "died, with status 9" in ended.stderr
    assert found["trials"] == {"complete": 2, "failed": 1}
    assert found["score"] > found["starting_score"]

    settings = tmp_path / found["settings_file"]
    assert tomllib.loads(settings.read_text())["learning_rate"] >= 5e-3
    assert Image.open(settings.with_name("search.png")).width > 600
    assert train(out=tmp_path / "run", config=settings, progress=False).mean_return == 4


@pytest.mark.long
@pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL")
def test_workers_share_a_study_and_one_is_killed(tmp_path, postgres):
    (tmp_path / "s.toml").write_text(TINY.replace("600", "6000"))
    arguments = ["--trials=12", f"--storage={postgres.replace('+psycopg2', '')}"]
    with start(tmp_path, *arguments) as doomed, start(tmp_path, *arguments) as survivor:
        next(line for line in doomed.stderr if line.startswith("Trial"))
        eventually(lambda: [t.state.name for t in trials(postgres)].count("RUNNING") == 2)
        doomed.kill()
        found = json.loads(survivor.communicate()[0])
    assert sum(found["trials"].values()) == 12 and found["score"] == 4
    assert [trial.state.name for trial in trials(postgres)].count("FAIL") == 1


@pytest.mark.parametrize(
    "asked", [{"gama": [0.9]}, {"gamma": [2]}, {"gamma": {"low": 1, "high": 0}}, {"gamma": 1}]
)
def test_a_wrong_range_is_refused_before_the_search(asked):
    with pytest.raises(UsageError, match=r"gamm?a"):
        ranges(Settings(), [], asked)
