# librlx_onednn.so, which the runtime loads only for a plan made with --kernels onednn.
option(RLX_BUILD_ONEDNN "Build the oneDNN module if a threadpool build of oneDNN is found"
  ${PROJECT_IS_TOP_LEVEL})
if(RLX_BUILD_ONEDNN)
  find_package(dnnl 3 CONFIG QUIET)
endif()
if(NOT RLX_BUILD_ONEDNN OR NOT dnnl_FOUND OR NOT DNNL_CPU_THREADING_RUNTIME STREQUAL "THREADPOOL")
  message(STATUS "The oneDNN module is not built")
  return()
endif()

rlx_sources(sources .)
add_library(rlx_onednn MODULE ${sources})
target_include_directories(rlx_onednn PRIVATE
  $<TARGET_PROPERTY:rlx_runtime_objects,INTERFACE_INCLUDE_DIRECTORIES>)
rlx_link_isolated(rlx_onednn DNNL::dnnl)
