# The Python that the wheel for Windows is built against and tested in. CONDA_SUBDIR names the platform.
channels:
  - conda-forge
dependencies:
  - python=3.12
