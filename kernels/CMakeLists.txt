file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cc)
rlx_sources(shared_sources .)
add_library(rlx_kernels OBJECT ${shared_sources} ${cpu_sources})
rlx_export_layer(rlx_kernels kernels)
# No padding before jump targets, and no unwind tables for functions that no exception can cross.
# GCC leaves those out only where it writes the tables itself.
rlx_gcc_release_options(rlx_kernels
  -fno-align-jumps -fno-asynchronous-unwind-tables -fno-unwind-tables -fno-dwarf2-cfi-asm)
rlx_optimize_for_size(cpu/elementwise/step_selection.cc)
# Highway's headers alone: its library would become a dependency of librlx.
target_include_directories(rlx_kernels SYSTEM PRIVATE ${RLX_HIGHWAY_INCLUDE})
# Every vector kernel reads the intrinsics, which take longer to parse than most kernels.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  rlx_precompile_headers(rlx_kernels <immintrin.h>)
endif()

# Flags from outside, such as -march=native, must not change which of Highway's targets are built.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # The kernels keep vectors in arrays, which SVE's can't be.
  target_compile_definitions(rlx_kernels PRIVATE HWY_DISABLED_TARGETS=HWY_ALL_SVE)
elseif(NOT PROJECT_IS_TOP_LEVEL OR CMAKE_CXX_FLAGS MATCHES "(^| )-m")
  target_compile_definitions(rlx_kernels PRIVATE HWY_COMPILE_ALL_ATTAINABLE)
endif()
