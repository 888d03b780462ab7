cmake_minimum_required(VERSION 3.25)
project(rlxc VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Runs the plans that rlxc compiles from ONNX models")

# Inside another project, the defaults give the runtime and nothing else.
option(RLX_BUILD_COMPILER "Build the compiler and the programs, not the runtime alone"
  ${PROJECT_IS_TOP_LEVEL})
option(RLX_BUILD_TESTS "Build the tests" ${RLX_BUILD_COMPILER})
option(RLX_INSTALL "Add what is built to `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
option(RLX_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
option(RLX_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(cmake/Settings.cmake)
include(cmake/RuntimeDependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Isolation.cmake)

add_subdirectory(kernels)
add_subdirectory(schemas)
add_subdirectory(runtime)
if(RLX_HAS_CUDA)
  add_subdirectory(kernels/cuda)
  add_subdirectory(runtime/cuda)
endif()
if(RLX_BUILD_COMPILER)
  add_subdirectory(compiler)
  add_subdirectory(tools)
endif()
if(RLX_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  # The tests build these against a package. They are compiled here for clang-tidy's sake.
  add_library(rlx_clients OBJECT
    examples/c/run_plan.c examples/c/embedded_plan.c tests/end_to_end/support/plan_runner.cc)
  target_include_directories(rlx_clients PRIVATE runtime/include)
  # Any file will do for a program that is never run.
  target_compile_definitions(rlx_clients PRIVATE PLAN_PATH="${PROJECT_SOURCE_DIR}/LICENSE")
endif()
if(RLX_INSTALL)
  include(cmake/Install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(cmake/Archives.cmake)
  endif()
endif()
