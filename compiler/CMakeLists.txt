find_package(fmt CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(rlx_compiler STATIC ${sources})
rlx_export_layer(rlx_compiler compiler)
target_link_libraries(rlx_compiler PUBLIC rlx_runtime_internal fmt::fmt
  PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# Compile time goes to parsing and packing, which libraries and kernels do; more only slows the build.
target_compile_options(rlx_compiler PRIVATE $<$<CONFIG:Release>:-O1>)
# GCC reports these falsely inside inlined standard containers.
target_compile_options(rlx_compiler PRIVATE
  $<$<CXX_COMPILER_ID:GNU>:-Wno-array-bounds -Wno-stringop-overflow -Wno-maybe-uninitialized -Wno-dangling-reference>)
