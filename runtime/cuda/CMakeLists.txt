# librlx_cuda.so. It has its own copy of the runtime's helpers, and exports one function.
rlx_sources(sources .)
add_library(rlx_cuda MODULE ${sources})
rlx_precompile_headers(rlx_cuda <flatbuffers/flatbuffers.h>)
target_link_libraries(rlx_cuda PRIVATE rlx_cuda_kernels rlx_runtime_internal CUDA::cudart_static
  ${CUDA_cublasLt_LIBRARY} ${RLX_CUDNN_LIBRARY})
target_include_directories(rlx_cuda SYSTEM PRIVATE ${RLX_CUDNN_INCLUDE})
# Its time goes to the device.
target_compile_options(rlx_cuda PRIVATE $<$<CONFIG:Release>:-O1>)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rlx_cuda PROPERTIES LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)
target_link_options(rlx_cuda PRIVATE -Wl,--version-script=${exports})
if(NOT RLX_SANITIZE)
  target_link_options(rlx_cuda PRIVATE -static-libstdc++ -static-libgcc -Wl,--no-undefined)
endif()
