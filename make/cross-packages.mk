# The whole of Graft for Linux on Arm and for Windows, cross-built on Debian.
PLATFORMS := aarch64 windows
.PHONY: $(foreach action,libraries configure build archive wheel test-install,$(PLATFORMS:%=$(action)-%))

# The libraries' source. A release of Debian keeps their versions, and adds only fixes.
DEBIAN_RELEASE := trixie
DEBIAN_SOURCES := abseil assimp freetype libexif libjpeg-turbo libpng1.6 libwebp protobuf pugixml simdjson tiff yaml-cpp zlib
ONNX_SOURCE := onnx==1.22.0
# apt with lists of its own, on the mirror that the system uses.
APT := apt-get -qq -o Dir::Etc::SourceList="$(CURDIR)/.deps/downloads/sources.list" -o Dir::Etc::SourceParts=/dev/null \
    -o Dir::State::Lists="$(CURDIR)/.deps/downloads/lists" -o Dir::Cache="$(CURDIR)/.deps/downloads" -o APT::Sandbox::User=root
DEBIAN_MIRROR ?= $(firstword $(shell apt-get indextargets --format '$$(REPO_URI)' 'Label: Debian'))

.deps/sources:
	@$(PROVISION) oracles
	@test -n "$(DEBIAN_MIRROR)" || { echo "apt knows no mirror of Debian: run apt-get update, or set DEBIAN_MIRROR." >&2; exit 1; }
	rm -rf .deps/downloads $@.part && mkdir -p .deps/downloads/lists/partial $@.part/miniz $@.part/onnx
	echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(DEBIAN_MIRROR) $(DEBIAN_RELEASE) main" \
	    > .deps/downloads/sources.list
	$(APT) update --error-on=any
	cd .deps/downloads && $(APT) source --download-only --only-source $(DEBIAN_SOURCES)
# apt has checked the files against the signed index.
	for name in $(DEBIAN_SOURCES); do \
	    dpkg-source -q --no-check --no-copy --extract .deps/downloads/$${name}_*.dsc $@.part/$$name || exit; done
# Debian has no package of miniz, but has it inside Assimp's.
	mv $@.part/assimp/contrib/zip/src/miniz.h $@.part/miniz && rm -r $@.part/assimp
	sed -n '/Copyright 2013-2014 RAD/,/\* THE SOFTWARE\./{p;/\* THE SOFTWARE\./q}' $@.part/miniz/miniz.h > $@.part/miniz/LICENSE
	$(ORACLES) -m pip download --quiet --no-deps --no-binary onnx --dest .deps/downloads $(ONNX_SOURCE)
	tar -xf .deps/downloads/onnx-*.tar.gz -C $@.part/onnx --strip-components 1
# ONNX's code for Windows needs MSVC in two places.
	sed -i 's/<Windows.h>/<windows.h>/; s/ScopedResource<INVALID_HANDLE_VALUE,/ScopedResource<HANDLE{},/' \
	    $@.part/onnx/onnx/checker.cc $@.part/onnx/onnx/common/scoped_resource.h
	rm -r .deps/downloads && mv $@.part $@

$(PLATFORMS:%=libraries-%): libraries-%: setup .deps/sources
	$(TOOLS)/cmake -S cmake/libraries -B .deps/libraries-$*/build -G Ninja --log-level=WARNING \
	    --toolchain "$(CURDIR)/cmake/$*.cmake" --install-prefix "$(CURDIR)/.deps/libraries-$*" \
	    -DCMAKE_MAKE_PROGRAM="$(CURDIR)/$(TOOLS)/ninja" -DSOURCES="$(CURDIR)/.deps/sources" -DHEADERS="$(CURDIR)/.deps/build/include"
	$(TOOLS)/cmake --build .deps/libraries-$*/build

$(PLATFORMS:%=configure-%): configure-%: libraries-% .deps/ort-% .deps/upb
	$(TOOLS)/cmake --preset $* --log-level=WARNING

$(PLATFORMS:%=build-%): build-%: configure-%
	$(TOOLS)/cmake --build build/$* --target graft

$(PLATFORMS:%=archive-%): archive-%: build-%
	$(TOOLS)/cpack --config build/$*/CPackConfig.cmake -B build/$*/cpack
	mkdir -p out/dist && mv build/$*/cpack/graft-* out/dist/

# For Python 3.12 and later. The tests check the version of glibc against the binaries.
CONDA_aarch64 := linux-aarch64
CONDA_windows := win-64
TAG_aarch64 := manylinux_2_35_aarch64
TAG_windows := win_amd64
$(PLATFORMS:%=wheel-%): wheel-%: configure-%
	@$(PROVISION) wheel
	@CONDA_SUBDIR=$(CONDA_$*) $(PROVISION) python-$*
	rm -f out/dist/onnx_graft-*-$(TAG_$*).whl
	PATH="$(CURDIR)/$(TOOLS):$$PATH" .deps/wheel/bin/python -m pip wheel --quiet --no-deps --no-build-isolation \
	    $(addprefix --config-settings=,build-dir=build/$* wheel.tags=cp312-abi3-$(TAG_$*) install.strip=true \
	        cmake.python-hints=false search.site-packages=false) \
	    --config-settings=cmake.define.GRAFT_TARGET_PYTHON="$(CURDIR)/.deps/python-$*" \
	    --config-settings=cmake.define.nanobind_DIR="$$(.deps/wheel/bin/python -m nanobind --cmake_dir)" \
	    --wheel-dir out/dist .

# What the wheel's users have beside it. NumPy 2 calls functions that Wine 8 lacks.
$(PLATFORMS:%=.deps/wheels-%): .deps/wheels-%:
	@$(PROVISION) oracles
	$(ORACLES) -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 --dest $@.part \
	    --platform $(WHEEL_$*) --platform manylinux2014_$* numpy==1.26.4 onnxruntime==1.24.4
	mv $@.part $@

# Both packages as their users meet them, under qemu or Wine.
$(PLATFORMS:%=test-install-%): test-install-%: archive-% wheel-% .deps/wheels-%
	GRAFT_PLATFORM=$* GRAFT_PACKAGES=1 QEMU_CPU=neoverse-n1 $(ORACLES) -m pytest -q tests/platforms/packages
