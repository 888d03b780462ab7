file(GLOB sources CONFIGURE_DEPENDS *.cu)
add_library(rlx_cuda_kernels STATIC ${sources})
target_include_directories(rlx_cuda_kernels PRIVATE
  $<TARGET_PROPERTY:rlx_kernels,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(rlx_cuda_kernels PROPERTIES
  CUDA_ARCHITECTURES OFF CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
# Every code is made from one PTX, so the front end, which is most of nvcc's time, runs once.
target_compile_options(rlx_cuda_kernels PRIVATE
  "-gencode=arch=compute_80,code=[${RLX_CUDA_CODES}]" --expt-relaxed-constexpr
  $<$<BOOL:${RLX_WARNINGS_AS_ERRORS}>:--Werror=all-warnings>)
