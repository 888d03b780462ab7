# librlx_llvm.so: LLVM's x86 and Arm back ends, linked statically. rlxc loads it only for a plan that
# gets machine code.

find_package(ZLIB QUIET)
find_package(LLVM 22.1 CONFIG QUIET)
if(NOT LLVM_FOUND)
  message(STATUS "Plans get no machine code: LLVM 22 was not found")
  return()
endif()

llvm_map_components_to_libnames(components irreader passes x86codegen aarch64codegen)
add_library(rlx_llvm MODULE module.cc)
rlx_export_layer(rlx_llvm compiler)
target_include_directories(rlx_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(rlx_llvm PRIVATE ${components})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rlx_llvm PROPERTIES LINK_DEPENDS ${exports})
target_link_options(rlx_llvm PRIVATE -Wl,--version-script=${exports} -Wl,--strip-all)
if(NOT RLX_SANITIZE)
  # With an operator new of its own, it stays out of the way of the one in rlxc.
  target_link_options(rlx_llvm PRIVATE -static-libstdc++ -Wl,--no-undefined)
endif()
