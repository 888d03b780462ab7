# The build environment that `tools/dev` creates in `.env/`.
name: rlxc
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - cmake=4
  - ninja=1
  - ccache=4
  - libonnx=1.22
  - libprotobuf=7.35
  - flatbuffers=25.12
  - libhwy=1.4
  - onednn=3.13.*=threadpool* # Optional: for librlx_onednn.so.
  - cli11=2.7
  - fmt=12
  - catch2=3.16
  - libzip=1
  - nlohmann_json=3
  - llvmdev=22 # Its static libraries become librlx_llvm.so.
  - zlib=1
  - re2=2025
  - python=3.12
  - pip
  - clang-format=22
  - clang-tools=22
  - clang-22=22 # clang-tidy needs its built-in headers.
