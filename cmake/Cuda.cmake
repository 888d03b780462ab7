# Sets RLX_HAS_CUDA where the CUDA module can be built. The compiler's CUDA target needs none of
# this: it loads NVRTC when it runs.

option(RLX_CUDA "Build librlx_cuda.so where the CUDA Toolkit and cuDNN are found"
  ${PROJECT_IS_TOP_LEVEL})
set(RLX_CUDA_CODES "sm_90,compute_80" CACHE STRING
  "The module's machine code, and PTX for other GPUs; or `packaged`, which has every supported one")
if(RLX_CUDA_CODES STREQUAL "packaged")
  set(RLX_CUDA_CODES "sm_80,sm_90,sm_100,sm_120,compute_80")
endif()

set(RLX_HAS_CUDA OFF)
if(RLX_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()
if(RLX_CUDA AND CUDAToolkit_FOUND)
  find_path(RLX_CUDNN_INCLUDE cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(RLX_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()

if(NOT RLX_CUDA)
  message(STATUS "CUDA is off, as RLX_CUDA says")
elseif(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "CUDA is off: no CUDA Toolkit of version 13 or later was found")
elseif(NOT RLX_CUDNN_INCLUDE OR NOT RLX_CUDNN_LIBRARY)
  message(STATUS "CUDA is off: cuDNN was not found")
else()
  set(RLX_HAS_CUDA ON)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  enable_language(CUDA)
endif()
