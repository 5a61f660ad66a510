.PHONY: test-aarch64 test-windows

# Cross-builds libgraft_ops, and runs the op tests in the ORT of that platform's wheel.
WHEEL_aarch64 := manylinux_2_28_aarch64
HOST_aarch64 := qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu build/aarch64/bin/graft_native_host \
    .deps/ort-aarch64/onnxruntime/capi/libonnxruntime.so.1.24.4
OPS_aarch64 := $(CURDIR)/build/aarch64/lib/libgraft_ops.so
WHEEL_windows := win_amd64
HOST_windows := env WINEPREFIX=$(CURDIR)/.deps/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= \
    wine build/windows/bin/graft_native_host.exe .deps/ort-windows/onnxruntime/capi/onnxruntime.dll
OPS_windows := Z:$(CURDIR)/build/windows/lib/graft_ops.dll

.deps/ort-aarch64 .deps/ort-windows: .deps/ort-%:
	@$(PROVISION) oracles
	$(WHEELS) --platform $(WHEEL_$*) --target $@ onnxruntime==1.24.4

# The C source of upb, which the engine reads its subgraphs with.
.deps/upb:
	@$(PROVISION) oracles
	$(ORACLES) -m pip download --quiet --no-deps --no-binary protobuf --dest $@.part protobuf==7.35.1
	tar -xf $@.part/protobuf-*.tar.gz -C $@.part --strip-components 1
	mv $@.part $@

test-aarch64 test-windows: test-%: build .deps/ort-% .deps/upb
	$(TOOLS)/cmake --preset $* --log-level=WARNING
	$(TOOLS)/cmake --build build/$* --target graft_ops graft_native_host
	GRAFT_NATIVE_HOST="$(HOST_$*)" GRAFT_NATIVE_OPS="$(OPS_$*)" \
	    $(ORACLES) -m pytest -q tests/ops --ignore tests/ops/test_library.py -k native
