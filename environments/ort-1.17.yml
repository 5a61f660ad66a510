# The oldest host that libgraft_ops supports, as PyPI has it.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - onnxruntime==1.17.3
      - numpy==1.26.4
