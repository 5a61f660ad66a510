# Clang and libFuzzer, for `make fuzz`.
channels:
  - conda-forge
dependencies:
  - clangxx=21
  - compiler-rt=21
