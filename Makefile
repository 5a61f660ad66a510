# Python 3.10 and make are all that these targets need. They install the rest into .deps/.
PYTHON ?= python3

PROVISION := $(PYTHON) scripts/provision.py
TOOLS := .deps/build/bin
ORACLES := .deps/oracles/bin/python
GRAFT := build/bin/graft

# The oracles stay off the network.
export ORT_DISABLE_TELEMETRY := 1
export YOLO_OFFLINE := true
export YOLO_AUTOINSTALL := false
export YOLO_CONFIG_DIR := $(CURDIR)/.deps

.PHONY: build setup configure demo test bench lint format tables clean
.NOTPARALLEL:

build: configure
	$(TOOLS)/cmake --build --preset release --target graft

setup:
	@$(PROVISION) build

configure: setup
	@test build/build.ninja -nt .deps/build/.provisioned || $(TOOLS)/cmake --preset release --log-level=WARNING

demo: build
	$(GRAFT) convert examples/shapes/shapes.onnx -o out/demo/shapes.onnx \
	    --dynamic-batch --nms fused --conf 0.5 --names examples/shapes/names.txt
	$(GRAFT) run out/demo/shapes.onnx examples/shapes/pictures --batch 4 --draw out/demo

test: configure
	@$(PROVISION) oracles ort-1.17 ort-1.19 ort-newest
	$(TOOLS)/cmake --build --preset release
	$(TOOLS)/ctest --preset release
	$(TOOLS)/cmake --preset asan --log-level=WARNING
	$(TOOLS)/cmake --build --preset asan --target graft_tests
	$(TOOLS)/ctest --preset asan
	$(ORACLES) -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

bench: build
	@$(PROVISION) oracles
	test -d .deps/mmdeploy || $(ORACLES) -m pip install --quiet --no-deps --target .deps/mmdeploy mmdeploy==1.3.1
	$(ORACLES) benchmarks/operators.py --chart out/operators.svg
	$(ORACLES) benchmarks/fused_models.py
	$(ORACLES) benchmarks/postprocess.py
	$(ORACLES) benchmarks/end_to_end.py
	$(ORACLES) benchmarks/scaling.py
	$(ORACLES) benchmarks/recipes.py

lint: configure
	@$(PROVISION) lint oracles
	$(PYTHON) scripts/lint.py

format:
	@$(PROVISION) lint
	$(PYTHON) scripts/lint.py --fix

tables: configure
	$(TOOLS)/cmake --build --preset release --target graft_tests
	GRAFT_WRITE_TABLES=1 build/bin/graft_tests --gtest_filter='Docs.*'

clean:
	rm -rf build out
