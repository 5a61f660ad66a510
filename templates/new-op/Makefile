# These need CMake 3.25, a C++20 compiler and Python.
DEVICES ?= cpu
PYTHON ?= python3

# A Python that lacks the packages gets a virtual environment with them.
ifeq ($(shell $(PYTHON) -c 'import numpy, onnx, onnxruntime' 2>/dev/null && echo yes),yes)
RUN := $(PYTHON)
else
RUN := .venv/bin/python
PACKAGES := .venv/installed
endif

.PHONY: build test bench model export clean

build:
	cmake -S . -B build --log-level=WARNING -DGRAFT_DEVICES="$(DEVICES)" $(CMAKE_OPTIONS)
	cmake --build build --config Release --parallel 3

test: build $(PACKAGES)
	$(RUN) -m unittest --verbose test_op

bench: build $(PACKAGES)
	$(RUN) benchmark.py

model: $(PACKAGES)
	$(RUN) model.py template_op.onnx

export: $(PACKAGES)
	$(RUN) export_torch.py template_op_torch.onnx

.venv/installed: requirements.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement requirements.txt
	touch $@

clean:
	rm -rf build
