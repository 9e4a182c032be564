# On Linux, PyPI's torch is a CUDA build of several GB. For the CPU build:
#   make demo TORCH_INDEX=https://download.pytorch.org/whl/cpu
export TORCH_INDEX ?=
PYTHON ?= python3
BIN := .venv/bin
INSTALL := install --quiet --disable-pip-version-check -c constraints.txt \
	$(if $(TORCH_INDEX),--extra-index-url $(TORCH_INDEX))

.PHONY: demo test lint test-browsers test-image test-install test-long bench bundled-policy

demo: .venv/train.done
	$(BIN)/poise demo

test: .venv/dev.done
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-browsers test-image test-install test-long: test-%: .venv/dev.done
	$(BIN)/pytest -q -m $* -s

bench: .venv/dev.done .peers/training .peers/serving .peers/mlserver .peers/tables .peers/pqn
	$(BIN)/pip $(INSTALL) icu-sepsis mobile-env popgym highway-env flappy-bird-gymnasium
	PYTHONPATH=examples $(BIN)/python benchmarks/run.py $(ONLY)

bundled-policy: .venv/train.done
	run=$$(mktemp -d) && $(BIN)/poise train --out $$run && \
		cp $$run/policy.onnx serving/poise/policy/cartpole.onnx && \
		cp $$run/training.png docs/training.png && rm -r $$run

.venv/%.done: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) -e '.[$*]'
	touch $@

.peers/%: benchmarks/peers/%.txt
	$(PYTHON) -m venv $@
	$@/bin/pip $(INSTALL) -r $< || { rm -r $@; exit 1; }
	touch $@
