find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/compiler/codegen/llvm/module/")
add_subdirectory(codegen/llvm/module)

# The headers that generated CUDA kernels include travel inside rlxc.
set(embedded_headers)
foreach(name arguments.h numbers.cuh generated.cuh small_loop.cuh)
  set(path kernels/cuda/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${path})
  file(READ ${PROJECT_SOURCE_DIR}/${path} content)
  string(APPEND embedded_headers "EmbeddedHeader{\"${path}\", R\"header(${content})header\"},\n")
endforeach()
configure_file(lower/cuda/embedded_headers.cc.in embedded_headers.cc @ONLY)

add_library(rlx_compiler STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cc)
rlx_export_layer(rlx_compiler compiler)
rlx_precompile_headers(rlx_compiler <fmt/format.h> <flatbuffers/flatbuffers.h>)
target_link_libraries(rlx_compiler PUBLIC rlx_runtime_internal fmt::fmt
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Compile time goes to parsing and packing, which libraries and kernels do; more only slows the build.
target_compile_options(rlx_compiler PRIVATE $<$<CONFIG:Release>:-O1>)
# GCC reports these falsely inside inlined standard containers.
target_compile_options(rlx_compiler PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds -Wno-stringop-overflow -Wno-maybe-uninitialized -Wno-dangling-reference>)
