# The engine's Arm kernels against plain loops under qemu, and the estimates of their speed.
.PHONY: test-kernels-aarch64 estimate-aarch64

# Debian's builds for Arm, from lists of their own: nothing is installed in the system.
ARM_APT = apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
    -o Dir::State::Lists="$(CURDIR)/$@.part" -o Dir::Cache="$(CURDIR)/$@.part"
.deps/gtest-aarch64:
	rm -rf $@.part && mkdir -p $@.part/partial
	$(ARM_APT) update
	cd $@.part && $(ARM_APT) download libgtest-dev:arm64 librapidcheck-dev:arm64
	for package in $@.part/*.deb; do dpkg --extract $$package $@.part/unpacked || exit; done
	mv $@.part/unpacked $@ && rm -r $@.part

# Each CPU with the int8 kernel that it must get. It also runs those of the CPUs before it.
test-kernels-aarch64: engine-aarch64 .deps/gtest-aarch64
	$(TOOLS)/cmake --build build/aarch64 --target graft_kernel_tests
	for pair in cortex-a72:NEON neoverse-n1:sdot max:i8mm; do \
	    RC_PARAMS="seed=1 max_success=300" GRAFT_TEST_INT8_KERNEL=$${pair#*:} \
	    qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu $${pair%:*} build/aarch64/bin/graft_kernel_tests --gtest_brief=1 || exit; done

test-aarch64: test-kernels-aarch64

estimate-aarch64: engine-aarch64
	@$(PROVISION) llvm-mca
	python3 benchmarks/arm_kernels.py
