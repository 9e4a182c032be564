"""`poise tune`, on a local file and on a real PostgreSQL."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
import tomllib
from functools import cache
from pathlib import Path

import optuna
import pytest
from PIL import Image

from poise.errors import UsageError
from poise_training import train
from poise_training.settings import Settings
from poise_training.tuning import search, study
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


@pytest.mark.long
def test_a_search_outlives_crashes_and_an_interruption(tmp_path):
    start_badly = 'wrappers = [{name = "toys:Crashing"}]\nlearning_rate = 1e-9'
    asked = "[search]\nlearning_rate = {low = 5e-3, high = 2e-2}"
    (tmp_path / "s.toml").write_text(f"{TINY}{start_badly}\n{asked}")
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


@pytest.fixture
def tune_here(tmp_path, monkeypatch):
    """A search in memory, in which nothing trains: a trial scores its `gamma`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(search.trial, "score", lambda settings, *_: settings["gamma"])
    monkeypatch.setattr(study, "open_study", cache(lambda *_: optuna.create_study()))
    monkeypatch.setattr(search, "plot", lambda trials, *_: f"{len(trials)} trials".encode())
    return lambda trials=2, **given: search.tune(trials, jobs=1, out=Path(), **given).settings_file


def test_a_search_keeps_its_input_and_goes_on(tune_here):
    config, text = Path("settings.toml"), f"{TINY}[search]\ngamma = [0.75]"
    config.write_text(text)
    assert tune_here(2, config=config) == tune_here(3, config=config) == Path("settings-2.toml")
    assert config.read_text() == text
    assert tomllib.loads(Path("settings-2.toml").read_text())["gamma"] == 0.75
    assert Path("search-2.png").read_text() == "3 trials"


@pytest.mark.parametrize("name", ["settings.toml", "search.png"])
def test_a_search_keeps_files_that_it_did_not_write_or_that_were_edited(tune_here, name):
    foreign = Path(name)
    foreign.write_text("foreign")
    edited = tune_here()
    edited.write_text("edited")
    assert tune_here() == Path("settings-3.toml")
    assert (foreign.read_text(), edited.read_text()) == ("foreign", "edited")


def test_a_search_keeps_the_result_of_another(tune_here):
    first = tune_here(steps=1000)
    tune_here(steps=2000)
    assert tomllib.loads(first.read_text())["steps"] == 1000


def test_a_search_keeps_its_own_result_once_that_is_its_input(tune_here):
    result = tune_here(1)  # of the starting settings, so it names the same search
    text = result.read_text()
    assert tune_here(2, config=result) != result
    assert result.read_text() == text and study.open_study.cache_info().currsize == 1


@pytest.fixture
def shared(tmp_path, monkeypatch):
    """A study whose workers are soon given up."""
    monkeypatch.setattr(study, "_GRACE_SECONDS", 0)
    return study.open_study("shared", None, tmp_path)


def finish(worker):
    eventually(lambda: not worker.work())
    return [(trial.state.name, trial.value) for trial in worker.study.trials]


def test_a_worker_that_died_before_its_first_beat_is_made_up_for(shared):
    shared.ask()
    assert finish(study.Worker(shared, 1, lambda _: 7)) == [("FAIL", None), ("COMPLETE", 7)]


@pytest.mark.parametrize("then", ["ends", "reports", "is pruned", "fails"])
def test_a_worker_goes_on_after_its_trial_was_given_up(monkeypatch, then):
    monkeypatch.setattr(study, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    shared = optuna.create_study()

    def paused(trial):
        finish(study.Worker(shared, 1, lambda _: 7))
        if then == "reports":
            trial.report(1, 1)
        if then == "is pruned":
            raise optuna.TrialPruned
        if then == "fails":
            raise search.trial.TrialError
        return 1

    assert finish(study.Worker(shared, 1, paused)) == [("FAIL", None), ("COMPLETE", 7)]


def test_a_fault_in_the_search_itself_is_not_hidden():
    shared = optuna.create_study()
    with pytest.raises(ZeroDivisionError):
        study.Worker(shared, 1, lambda _: 1 / 0).work()
    assert not study.counted(shared)


@pytest.mark.long
def test_a_slow_trial_is_not_given_up(shared, monkeypatch):
    monkeypatch.setattr(study, "_HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(study, "_GRACE_SECONDS", 2)
    slow = threading.Thread(target=study.Worker(shared, 1, lambda _: time.sleep(4) or 1).work)
    slow.start()
    eventually(lambda: shared.trials)
    assert finish(study.Worker(shared, 1, lambda _: 7)) == [("COMPLETE", 1)]
    slow.join()


@pytest.mark.long
def test_a_worker_waits_for_one_that_was_paused_with_the_file_locked(shared, tmp_path):
    paused = sqlite3.connect(tmp_path / "study.db", check_same_thread=False)
    paused.execute("BEGIN EXCLUSIVE")
    threading.Timer(7, paused.close).start()  # by itself, SQLite waits for 5 seconds
    assert finish(study.Worker(shared, 1, lambda _: 7)) == [("COMPLETE", 7)]


@pytest.mark.long
def test_a_worker_that_is_stopped_and_continued_ends_well(tmp_path):
    (tmp_path / "s.toml").write_text(TINY)
    arguments, url = ("--trials=1", "--out=."), f"sqlite:///{tmp_path}/study.db"
    with start(tmp_path, *arguments) as paused:
        eventually(lambda: list(tmp_path.glob(".trial-*")), 60)
        paused.send_signal(signal.SIGSTOP)
        try:
            other = poise("tune", "--config=s.toml", "--jobs=1", "--json", *arguments, cwd=tmp_path)
        finally:
            paused.send_signal(signal.SIGCONT)
        found, said = paused.communicate()
    assert paused.returncode == 0 and "Traceback" not in said
    assert json.loads(found) == json.loads(other.stdout)
    assert [trial.state.name for trial in trials(url)] == ["FAIL", "COMPLETE"]


AS_ON_WINDOWS = """
import multiprocessing.context
import signal

del signal.SIGPIPE
del multiprocessing.context._concrete_contexts["forkserver"]
multiprocessing.get_all_start_methods = lambda: ["spawn"]
"""


@pytest.mark.long
def test_a_search_needs_no_fork_server_and_no_sigpipe(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_ON_WINDOWS)
    (tmp_path / "s.toml").write_text(TINY)
    modules = os.pathsep.join([str(tmp_path), environment()["PYTHONPATH"]])
    arguments = "--config=s.toml", "--trials=1", "--jobs=1", "--json"
    ended = poise("tune", *arguments, cwd=tmp_path, PYTHONPATH=modules)
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout)["trials"] == {"complete": 1}


@pytest.mark.parametrize(
    "asked", [{"gama": [0.9]}, {"gamma": [2]}, {"gamma": {"low": 1, "high": 0}}, {"gamma": 1}]
)
def test_a_wrong_range_is_refused_before_the_search(asked):
    with pytest.raises(UsageError, match=r"gamm?a"):
        ranges(Settings(), [], asked)
