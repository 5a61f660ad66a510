# NVIDIA's ONNX parser and builder, which need no GPU, for `make test-rtx`.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - tensorrt-rtx-cu13==1.7.1.116
