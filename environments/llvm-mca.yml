# llvm-mca, for the estimates of benchmarks/arm_kernels.py.
channels:
  - conda-forge
dependencies:
  - llvm-tools=22.1
