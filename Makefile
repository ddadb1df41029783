# Each target sets up what it needs. `make help` prints the comments that start with ##.
PYTHON ?=
ARGS ?=

# Without bytecode, every start of the server compiles its libraries' sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve demo gpu-kit help clean

## Use

serve: .venv/server-installed ## Serve on http://127.0.0.1:8000
	.venv/bin/teletensor serve $(ARGS)

# The shell reads AUDIO from its environment, so the path may hold spaces and quotes.
demo: .venv/whisper-installed ## Transcribe a recording: make demo AUDIO=talk.wav
	@.venv/bin/teletensor transcribe $(ARGS) -- "$${AUDIO:?name a recording, as in make demo AUDIO=talk.wav}"

gpu-kit: .venv/created ## Put what an offline GPU host lacks into .gpu-kit
	.venv/bin/python tools/gpu_kit.py $(ARGS)

help: ## Print this list
	@echo 'make TARGET [ARGS="options for its command"] [PYTHON=python3.12]'
	@awk -F ':.*## ' '/^## / { print "\n" substr($$0, 4) } \
		/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile

clean: ## Delete the environments, the caches and what was built
	rm -rf .venv .venv-peers .venv-triton .cache .gpu-kit dist

## Test

SUITES = test test-peers test-cuda test-cuda-kernels test-nvrtc test-webgpu test-targets \
	test-tiles test-install test-deploy
PYTEST = -m pytest --numprocesses 2 --dist worksteal
# Besides the GPU's own tests, those that hold for every device.
GPU_TESTS = tests/cuda tests/client/test_programs.py \
	tests/api/test_errors.py tests/api/test_reported.py tests/client/test_gradients.py \
	tests/compile/test_programs.py tests/compile/test_calls.py tests/peers/test_onnx_models.py
KERNEL_TESTS = tests/kernels tests/test_selftest.py
CUDA_KERNEL_TESTS = tests/cuda/test_algorithms.py tests/cuda/test_cublaslt.py
NVRTC_TESTS = tests/cuda/test_compile.py tests/cuda/test_emulator.py \
	tests/cuda/test_machine_code.py tests/cuda/test_tensor_cores.py

# Workers share the cores, so the idle threads of NumPy and PyTorch must not spin.
$(SUITES) test-gpu: export OMP_WAIT_POLICY = passive
$(SUITES) test-gpu: export OPENBLAS_NUM_THREADS = 1
# The other targets take a fixed part of the long tests' samples.
test-all test-gpu: export ALL_SAMPLES = 1

.PHONY: $(SUITES) test-all test-gpu fuzz soak

test: .venv/dev-installed ## The kernels, the server, the client and the docs; needs no PyTorch
	.venv/bin/python $(PYTEST) $(ARGS)

test-peers: .venv-peers/installed .cache/kserve/installed ## Compare with PyTorch, transformers and ONNX Runtime, and run KServe's client
	.venv-peers/bin/python $(PYTEST) -m peers $(ARGS)

test-cuda: .venv-peers/cuda-installed ## The CUDA backend and a server with it, on the emulator
	.venv-peers/bin/python $(PYTEST) -m "not targets" --device emulated $(GPU_TESTS) \
		$(NVRTC_TESTS:%=--ignore %) $(CUDA_KERNEL_TESTS:%=--ignore %) $(ARGS)

test-cuda-kernels: .venv-peers/cuda-installed ## Every CUDA kernel and the self-test, on the emulator
	.venv-peers/bin/python $(PYTEST) -m "not targets" --device emulated $(KERNEL_TESTS) \
		$(CUDA_KERNEL_TESTS) $(ARGS)

test-nvrtc: .venv-peers/cuda-installed .cache/nvidia/installed ## Compile the CUDA kernels for sm_90, and test the emulator
	.venv-peers/bin/python $(PYTEST) -m "not targets" --device emulated $(NVRTC_TESTS) $(ARGS)

test-targets: .venv-peers/cuda-installed .cache/nvidia/installed ## Compile the CUDA kernels for sm_75 and sm_80
	.venv-peers/bin/python $(PYTEST) -m targets --device emulated tests/cuda $(ARGS)

test-webgpu: .venv-peers/installed ## Each op's samples, a server, MiniLM and Whisper on WebGPU
	.venv-peers/bin/python $(PYTEST) -m "" --device webgpu tests/webgpu $(ARGS)

test-tiles: .venv-peers/installed ## The CPU kernels with the tile sizes of AVX-512 and NEON
	.venv-peers/bin/python $(PYTEST) -m tiles $(ARGS)

test-install: .venv/dev-installed ## Each way to install, with and without the pinned versions
	.venv/bin/python $(PYTEST) -m install tests/install $(ARGS)

# One process, since the tests share servers.
test-deploy: .venv/deploy-installed ## The image, the manifests and HAProxy; run .ci/deploy-tools first
	.venv/bin/python -m pytest -m deploy tests/deploy $(ARGS)

test-all: lint $(SUITES) ## lint, and all the tests above with all their samples

test-gpu: .venv-peers/cuda-installed ## The tests of test-cuda, test-cuda-kernels and test-nvrtc, on this machine's GPU
	.venv-peers/bin/python $(PYTEST) -m "not targets" --device cuda $(GPU_TESTS) $(KERNEL_TESTS) \
		$(ARGS)

fuzz: .venv/atheris-installed ## Fuzz the parsers for ten minutes
	.venv/bin/python tools/fuzz.py $(ARGS)

soak: .venv/dev-installed ## Ten minutes of mixed load on loopback
	PYTHONPATH=tests .venv/bin/python -m soak $(ARGS)

## Develop

.PHONY: lint generate bench bench-ops bench-cuda-host bench-wire

lint: .venv/dev-installed ## ruff, mypy and import-linter
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

generate: .venv/server-installed ## Write the client's signatures and docs/use/reference.md from the ops
	.venv/bin/python tools/generate.py

# These two variables can halve NumPy's sgemm rate, which the tables compare with.
BENCH_ENV = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

bench: .venv-peers/bench-installed ## Time kernels and models beside PyTorch, ONNX Runtime and OpenVINO
	$(BENCH_ENV) .venv-peers/bin/python benchmarks/run.py $(ARGS)

bench-ops: .venv-peers/installed ## Time every op on awkward shapes beside PyTorch
	cd benchmarks && $(BENCH_ENV) "$(CURDIR)/.venv-peers/bin/python" -u -m sweep $(ARGS)

bench-cuda-host: .venv-peers/bench-installed ## Time the host's share of a GPU's work, with CUDA stubbed out
	.venv-peers/bin/python benchmarks/cuda_host.py $(ARGS)

bench-wire: .venv-peers/wire-installed .venv-triton/installed ## Time round trips beside Triton
	cd benchmarks && $(BENCH_ENV) "$(CURDIR)/.venv-peers/bin/python" -m wire $(ARGS)

# The environments. Each target below is a file that records a finished step.

# The last file holds the version, which an editable install records.
PINS = pyproject.toml constraints.txt client/teletensor/spec/__init__.py
PIP_INSTALL = -m pip install --quiet --no-compile
INSTALL = $(PIP_INSTALL) --constraint constraints.txt
# The peers have an environment of their own, so that `make test` proves that we need none of them.
PEERS = torch transformers onnxruntime onnxscript threadpoolctl ctranslate2 expecttest scipy einops
site_packages = $(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: always

# The script leaves the file alone while .venv is usable, so nothing is installed again.
.venv/created: always
	@sh tools/create_venv.sh "$(PYTHON)"

.venv/server-installed: $(PINS) .venv/created
	.venv/bin/python $(INSTALL) --editable .
	touch $@

.venv/whisper-installed: .venv/server-installed
	.venv/bin/python $(INSTALL) --editable '.[whisper]'
	touch $@

.venv/dev-installed: $(PINS) .venv/created
	.venv/bin/python $(INSTALL) --editable '.[dev]'
	touch .venv/server-installed .venv/whisper-installed $@

.venv/deploy-installed: .venv/dev-installed tests/deploy/requirements.txt
	.venv/bin/python $(INSTALL) --requirement tests/deploy/requirements.txt
	touch $@

# It has wheels for few platforms, so the dev extra leaves it out.
.venv/atheris-installed: .venv/dev-installed
	.venv/bin/python $(INSTALL) atheris
	touch $@

# It holds only what .venv lacks, and finds the rest there.
.venv-peers/installed: .venv/dev-installed
	.venv/bin/python -m venv --without-pip .venv-peers
	$(call site_packages,.venv) > "$$($(call site_packages,.venv-peers))/shared.pth"
	.venv-peers/bin/python $(INSTALL) --editable '.[dev]' $(PEERS)
	touch $@

# A file of requirements, without their dependencies, into a folder of their own.
define INSTALL_ALONE
rm -rf $(@D)
.venv/bin/python -m pip install --quiet --no-compile --no-deps --target $(@D) --requirement $<
touch $@
endef

.cache/kserve/installed: tests/peers/kserve-requirements.txt | .venv/created
	$(INSTALL_ALONE)

.cache/nvidia/installed: tests/cuda/requirements.txt | .venv/created
	$(INSTALL_ALONE)

# cuBLASLt's stand-in is built against the runtime's header of data types.
.venv-peers/cuda-installed: .venv-peers/installed
	.venv-peers/bin/python $(INSTALL) --editable '.[cuda]' nvidia-cuda-runtime-cu12
	touch $@

# Without their dependencies, OpenVINO has no telemetry, and silero-vad is only its model's file.
.venv-peers/bench-installed: .venv-peers/installed
	.venv-peers/bin/python $(INSTALL) --no-deps openvino silero-vad
	.venv-peers/bin/python $(INSTALL) matplotlib
	touch $@

.venv-peers/wire-installed: .venv-peers/installed
	.venv-peers/bin/python $(INSTALL) 'tritonclient[http]' matplotlib
	touch $@

# Triton's Python backend needs NumPy 1.x. The wheel's other dependencies serve only its proxy.
.venv-triton/installed: $(PINS) .venv/created
	.venv/bin/python -m venv .venv-triton
	.venv-triton/bin/python $(INSTALL) torch
	.venv-triton/bin/python $(PIP_INSTALL) --no-deps nvidia-pytriton==0.7.0 numpy==1.26.4
	touch $@
