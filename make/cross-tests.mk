# The tests of the cross builds, in the ORT of each platform's wheel, under qemu-user or Wine.
.PHONY: $(foreach action,engine test-engine test,$(PLATFORMS:%=$(action)-%)) bench-windows

WHEEL_aarch64 := manylinux_2_28_aarch64
WHEEL_windows := win_amd64

.deps/ort-aarch64 .deps/ort-windows: .deps/ort-%:
	@$(PROVISION) oracles
	$(WHEELS) --platform $(WHEEL_$*) --target $@ onnxruntime==1.24.4

# The C source of upb, which the engine reads its subgraphs with.
.deps/upb:
	@$(PROVISION) oracles
	$(ORACLES) -m pip download --quiet --no-deps --no-binary protobuf --dest $@.part protobuf==7.35.1
	tar -xf $@.part/protobuf-*.tar.gz -C $@.part --strip-components 1
	mv $@.part $@

# The engine and the op library, in build/PLATFORM/lib. They need none of the command's libraries.
$(PLATFORMS:%=engine-%): engine-%: setup .deps/ort-% .deps/upb
	test -f build/$*/build.ninja || $(TOOLS)/cmake --preset $* --log-level=WARNING -DGRAFT_OPS_ONLY=ON
	$(TOOLS)/cmake --build build/$* --target graft_ops graft_engine

# This machine's command compiles the models, and its ORT is the oracle.
CROSS_PYTEST = GRAFT_PLATFORM=$* OMP_NUM_THREADS=1 $(ORACLES) -m pytest -q --numprocesses auto --maxprocesses 4
CROSS_OPTIONS ?= --quick
INT8_TESTS := tests/engine/test_int8_kernels.py tests/engine/test_quantised_files.py
# qemu's floating point is slow. Of its CPUs, Cortex-A72 has no extension for int8, Neoverse N1 has
# sdot, and "max" also has i8mm.
SEEDS_aarch64 := --seeds 3
CPUS_aarch64 := cortex-a72 neoverse-n1 max
$(PLATFORMS:%=test-engine-%): test-engine-%: build engine-%
	@$(PROVISION) oracles
	$(TOOLS)/cmake --build build/$* --target graft_native_host fake_ort_NVIDIA
	QEMU_CPU=neoverse-n1 $(CROSS_PYTEST) $(SEEDS_$*) $(CROSS_OPTIONS) tests/ops tests/engine
	for cpu in $(CPUS_$*); do \
	    QEMU_CPU=$$cpu $(CROSS_PYTEST) $(CROSS_OPTIONS) $(INT8_TESTS) || exit; done

# ffmpeg.exe, for the tests of videos.
.deps/ffmpeg-windows:
	@$(PROVISION) oracles
	$(WHEELS) --platform $(WHEEL_windows) --target $@ imageio-ffmpeg==0.6.0

# The libraries, and then the command.
test-windows: .deps/ffmpeg-windows
$(PLATFORMS:%=test-%): test-%: test-engine-% build-% .deps/gpu-wheels .deps/ocr-models
	QEMU_CPU=neoverse-n1 $(CROSS_PYTEST) tests/platforms

# The engine beside ORT's Windows build, under Wine. It needs GRAFT_CORPUS.
bench-windows: build engine-windows
	$(TOOLS)/cmake --build build/windows --target graft_native_host
	$(ORACLES) benchmarks/windows.py $(BENCH_OPTIONS)
