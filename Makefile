# Python 3.10 and make are all that these targets need. They install the rest into .deps/.
PYTHON ?= python3

PROVISION := $(PYTHON) scripts/provision.py
TOOLS := .deps/build/bin
ORACLES := .deps/oracles/bin/python
PADDLE := .deps/paddle/bin/python
GRAFT := build/bin/graft

# The oracles stay off the network.
export ORT_DISABLE_TELEMETRY := 1
export YOLO_OFFLINE := true
export YOLO_AUTOINSTALL := false
export YOLO_CONFIG_DIR := $(CURDIR)/.deps

.PHONY: build setup configure sanitized demo test test-rtx bench bench-engine fuzz lint format tables clean
.NOTPARALLEL:

build: configure
	$(TOOLS)/cmake --build --preset release --target graft

setup:
	@$(PROVISION) build

configure: setup
	@test build/build.ninja -nt .deps/build/.provisioned || $(TOOLS)/cmake --preset release --log-level=WARNING

sanitized: setup
	@$(PROVISION) clang
	$(TOOLS)/cmake --preset asan --log-level=WARNING

demo: build
	$(GRAFT) convert examples/shapes/shapes.onnx -o out/demo/shapes.onnx \
	    --dynamic-batch --nms fused --conf 0.5 --names examples/shapes/names.txt
	$(GRAFT) run out/demo/shapes.onnx examples/shapes/pictures --batch 4 --draw out/demo
	$(GRAFT) compile out/demo/shapes.onnx -o out/demo/fast.onnx --target cpu
	$(GRAFT) bench out/demo/shapes.onnx out/demo/fast.onnx --runs 200 --no-profile

test: configure sanitized
	@$(PROVISION) oracles paddle ort-1.17 ort-1.19 ort-newest
	$(TOOLS)/cmake --build --preset release --target graft example_op
	$(TOOLS)/cmake --build --preset asan --target graft_tests
	$(TOOLS)/ctest --preset asan
	$(ORACLES) -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile
	$(PADDLE) -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal tests/paddle

# The compiler's tests again, with each exported subgraph also handed to TensorRT-RTX.
test-rtx: build
	@$(PROVISION) oracles paddle ort-1.17 tensorrt-rtx
	GRAFT_RTX=1 $(ORACLES) -m pytest -q --numprocesses auto tests/compile
	GRAFT_RTX=1 $(PADDLE) -m pytest -q --numprocesses auto tests/paddle -k "tensorrt or target"

# The CPU engine beside ONNX Runtime, OpenVINO and Paddle Inference. OpenVINO comes without its telemetry.
bench-engine: build
	@$(PROVISION) oracles paddle
	test -d .deps/openvino || $(PADDLE) -m pip install --quiet --no-deps --target .deps/openvino openvino==2026.5.1
	$(ORACLES) benchmarks/export_models.py out/models
	PYTHONPATH=.deps/openvino $(PADDLE) benchmarks/cpu_engine.py out/models $(BENCH_OPTIONS)

bench: bench-engine
	@$(PROVISION) oracles paddle paddle2onnx
	test -d .deps/mmdeploy || $(ORACLES) -m pip install --quiet --no-deps --target .deps/mmdeploy mmdeploy==1.3.1
	$(ORACLES) benchmarks/operators.py --chart out/operators.svg
	$(ORACLES) benchmarks/fused_models.py
	$(ORACLES) benchmarks/postprocess.py
	$(ORACLES) benchmarks/end_to_end.py
	$(ORACLES) benchmarks/scaling.py
	$(ORACLES) benchmarks/recipes.py
	$(ORACLES) benchmarks/partitioning.py
	$(PADDLE) benchmarks/paddle_import.py

FUZZ_SECONDS ?= 300
fuzz: build
	@$(PROVISION) clang paddle ort-1.17
	$(TOOLS)/cmake --preset fuzz --log-level=WARNING
	$(TOOLS)/cmake --build build/fuzz --target graft_fuzz
	$(PADDLE) -m pytest -q --basetemp build/fuzz/seeds tests/paddle/test_ops.py
	$(PYTHON) scripts/fuzz.py $(FUZZ_SECONDS)

lint: sanitized
	@$(PROVISION) lint oracles
	$(PYTHON) scripts/lint.py

format:
	@$(PROVISION) clang lint
	$(PYTHON) scripts/lint.py --fix

tables: build
	$(TOOLS)/cmake --build --preset release --target graft_tests
	GRAFT_WRITE_TABLES=1 build/bin/graft_tests --gtest_filter='Docs.*'
	@$(PROVISION) paddle
	GRAFT_WRITE_TABLES=1 $(PADDLE) -m pytest -q tests/paddle/test_tensorrt.py

clean:
	rm -rf build out
