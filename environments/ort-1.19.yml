# An older host for libgraft_ops, as conda-forge builds it.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - onnxruntime ==1.19.2 *cpu
