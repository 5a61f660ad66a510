# The compiler and every library that Graft and its C++ tests are built from.
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - onnxruntime-cpp ==1.24.2 *cpu
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - libhwy=1.4.0
  - patchelf=0.19
  - cli11=2.7.2
  - fmt=12.2.0
  - nlohmann_json=3.12.0
  - yaml-cpp=0.8.0
  - pugixml=1.15
  - simdjson=4.6.11
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - zlib=1.3.2
  - miniz=3.1.1
  - utfcpp=4.09
  - libexif=0.6.26
  - freetype=2.14.3
  - font-ttf-dejavu-sans-mono=2.37
  - gtest=1.17.0
  - rapidcheck=2023.4.13
