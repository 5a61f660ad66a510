# Paddle, the oracle of the importer's tests. It does not share a process well with PyTorch.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - paddlepaddle==3.3.1
      - onnx==1.21.0
      - onnxruntime==1.32.0
      - pytest==9.1.1
      - pytest-xdist
      - pyyaml
