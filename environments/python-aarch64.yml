# The Python that the wheel for Linux on Arm is built against and tested in. CONDA_SUBDIR names the platform.
channels:
  - conda-forge
dependencies:
  - python=3.12
