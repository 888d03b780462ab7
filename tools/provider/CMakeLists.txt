# librlx_provider.so, the plug-in execution provider for ONNX Runtime.

option(RLX_BUILD_PROVIDER "Build the provider for ONNX Runtime" ON)
set(RLX_ONNXRUNTIME_INCLUDE "" CACHE PATH
  "The folder that holds onnxruntime_c_api.h, of version 1.24 or later. Empty: it is fetched")
# ONNX Runtime can't load a library that was built with a sanitizer.
if(NOT RLX_BUILD_PROVIDER OR RLX_SANITIZE)
  return()
endif()

# Only its BLAKE3 is linked in.
find_library(RLX_LLVM_SUPPORT libLLVMSupport.a)
find_path(RLX_BLAKE3_INCLUDE llvm-c/blake3.h)
if(NOT RLX_LLVM_SUPPORT OR NOT RLX_BLAKE3_INCLUDE)
  message(STATUS "The provider for ONNX Runtime is off: LLVM's static libraries were not found")
  return()
endif()

rlx_sources(sources .)
add_library(rlx_provider MODULE ${sources})
rlx_export_layer(rlx_provider tools)

set(headers ${RLX_ONNXRUNTIME_INCLUDE})
if(NOT headers)
  # At build time, so that only those who build the provider wait for the download.
  set(headers ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime)
  set(script ${PROJECT_SOURCE_DIR}/tools/project/setup/onnxruntime_headers.py)
  find_program(RLX_HEADERS_PYTHON NAMES ${Python_EXECUTABLE} python3 NO_CACHE REQUIRED)
  add_custom_command(OUTPUT ${headers}/onnxruntime_c_api.h
    COMMAND ${RLX_HEADERS_PYTHON} -B -m tools.project.setup.onnxruntime_headers ${headers}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DEPENDS ${script}
    COMMENT "Fetching ONNX Runtime's headers" VERBATIM)
  add_custom_target(rlx_onnxruntime_headers DEPENDS ${headers}/onnxruntime_c_api.h)
  add_dependencies(rlx_provider rlx_onnxruntime_headers)
endif()
target_include_directories(rlx_provider SYSTEM PRIVATE ${headers} ${RLX_BLAKE3_INCLUDE})
rlx_precompile_headers(rlx_provider <atomic> <mutex> <thread> <onnxruntime_c_api.h>)

target_link_libraries(rlx_provider PRIVATE
  rlx_runtime_internal rlx_cache nlohmann_json::nlohmann_json ${RLX_LLVM_SUPPORT})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rlx_provider PROPERTIES LINK_DEPENDS ${exports})
# It is never unloaded: the runtime's signal and fork handlers, and its threads' data, point into it.
target_link_options(rlx_provider PRIVATE
  -Wl,--version-script=${exports} -Wl,--no-undefined -Wl,-z,nodelete -static-libstdc++ -static-libgcc)
