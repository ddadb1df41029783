# Each target sets up what it needs. ARGS goes to the command: make serve ARGS="--port 9000"
PYTHON ?= python3
ARGS ?=

# Without bytecode, every start of the server compiles its libraries' sources again.
unexport PYTHONDONTWRITEBYTECODE

PINS = pyproject.toml constraints.txt
INSTALL = -m pip install --quiet --no-compile --constraint constraints.txt
packages = $(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
PYTEST = -m pytest --numprocesses 2 --dist worksteal
# The peers have an environment of their own, so that `make test` proves that we need none of them.
PEERS = torch transformers onnx onnxruntime threadpoolctl
# Besides the GPU's own tests, those that hold for every device.
GPU_TESTS = tests/cuda tests/kernels tests/test_selftest.py tests/client/test_programs.py \
	tests/api/test_errors.py tests/api/test_reported.py tests/client/test_gradients.py

# Workers share the cores, so the idle threads of NumPy and PyTorch must not spin.
test test-peers test-tiles test-cuda test-gpu: export OMP_WAIT_POLICY = passive
test test-peers test-tiles test-cuda test-gpu: export OPENBLAS_NUM_THREADS = 1

.PHONY: serve demo test test-peers test-tiles test-cuda test-gpu lint generate bench clean

serve: .venv/server-installed
	.venv/bin/teletensor serve $(ARGS)

# The shell reads AUDIO from its environment, so the path may hold spaces and quotes.
demo: .venv/whisper-installed
	@.venv/bin/teletensor transcribe $(ARGS) -- "$${AUDIO:?name a recording, as in make demo AUDIO=talk.wav}"

test: .venv/dev-installed
	.venv/bin/python $(PYTEST) $(ARGS)

test-peers: .venv-peers/installed
	.venv-peers/bin/python $(PYTEST) -m peers $(ARGS)

test-tiles: .venv-peers/installed
	.venv-peers/bin/python $(PYTEST) -m tiles $(ARGS)

test-cuda: .venv-peers/cuda-installed
	.venv-peers/bin/python $(PYTEST) -m "" --device emulated $(GPU_TESTS) $(ARGS)

test-gpu: .venv-peers/cuda-installed
	.venv-peers/bin/python $(PYTEST) -m "" --device cuda $(GPU_TESTS) $(ARGS)

generate: .venv/server-installed
	.venv/bin/python tools/generate.py

lint: .venv/dev-installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# These two variables can halve NumPy's sgemm rate, which the tables compare with.
bench: .venv-peers/installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-peers/bin/python benchmarks/run.py $(ARGS)

clean:
	rm -rf .venv .venv-peers .venv-triton .cache dist

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/server-installed: $(PINS) | .venv/bin/pip
	.venv/bin/python $(INSTALL) --editable .
	touch $@

.venv/whisper-installed: .venv/server-installed
	.venv/bin/python $(INSTALL) --editable '.[whisper]'
	touch $@

.venv/dev-installed: $(PINS) | .venv/bin/pip
	.venv/bin/python $(INSTALL) --editable '.[dev]'
	touch .venv/server-installed .venv/whisper-installed $@

# It holds only what .venv lacks, and finds the rest there.
.venv-peers/installed: .venv/dev-installed
	$(PYTHON) -m venv --without-pip .venv-peers
	$(call packages,.venv) > "$$($(call packages,.venv-peers))/shared.pth"
	.venv-peers/bin/python $(INSTALL) --editable '.[dev]' $(PEERS)
	touch $@

.venv-peers/cuda-installed: .venv-peers/installed
	.venv-peers/bin/python $(INSTALL) --editable '.[cuda]'
	touch $@

.PHONY: bench-wire

# Many processes import PyTorch, which is slow unless they may keep its bytecode.
bench-wire: .venv-peers/wire-installed .venv-triton/installed
	cd benchmarks && env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		"$(CURDIR)/.venv-peers/bin/python" -m wire $(ARGS)

.venv-peers/wire-installed: .venv-peers/installed
	.venv-peers/bin/python $(INSTALL) 'tritonclient[http]' matplotlib
	touch $@

# Triton's Python backend needs NumPy 1.x. The wheel's other dependencies serve only its proxy.
.venv-triton/installed: $(PINS)
	$(PYTHON) -m venv .venv-triton
	.venv-triton/bin/python $(INSTALL) torch
	.venv-triton/bin/python -m pip install --quiet --no-compile --no-deps nvidia-pytriton==0.7.0 numpy==1.26.4
.PHONY: fuzz soak

fuzz: .venv/atheris-installed
	.venv/bin/python tools/fuzz.py $(ARGS)

soak: .venv/dev-installed
	PYTHONPATH=tests .venv/bin/python -m soak $(ARGS)

# It has wheels for few platforms, so the dev extra leaves it out.
.venv/atheris-installed: .venv/dev-installed
	.venv/bin/python $(INSTALL) atheris
	touch $@

.PHONY: test-deploy

# .ci/deploy-tools installs the programs that this needs. One process, since the tests share servers.
test-deploy: .venv/deploy-installed
	.venv/bin/python -m pytest -m deploy tests/deploy $(ARGS)

.venv/deploy-installed: .venv/dev-installed tests/deploy/requirements.txt
	.venv/bin/python $(INSTALL) --requirement tests/deploy/requirements.txt
	touch $@
