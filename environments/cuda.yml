# nvcc and CUB, for a machine that has no CUDA toolkit.
channels:
  - conda-forge
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-static
  - cuda-cccl
