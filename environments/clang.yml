# Clang, for the sanitizers, the fuzzer and the lint. clang-tidy reads its precompiled headers.
channels:
  - conda-forge
dependencies:
  - clangxx=22.1
  - clang-tools=22.1
  - compiler-rt=22.1
