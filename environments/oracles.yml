# Oracles and peers for the tests and benchmarks. The product needs none of them.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pytest=9.1.1
  - pytest-xdist
  - numpy=2.5.4
  - onnx=1.21.0
  - pillow=12.3.0
  - opencv=4.13.0
  - pytorch ==2.9.1 cpu*
  - torchvision ==0.24.1 cpu*
  - mmcv ==2.2.0 cpu*
  - ultralytics=8.4.25
  - pycocotools=2.0.11
  - pip:
      - onnxruntime==1.32.0
      - onnxconverter-common==1.16.0
      - onnxslim==0.1.98
      - timm==1.0.31
