# The importer's peer in the benchmarks, with what it would otherwise install on its first run.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - paddlepaddle==3.3.1
      - paddle2onnx==2.1.0
      - packaging
      - onnxruntime==1.32.0
      - onnx-graphsurgeon==0.6.1
      - sympy
