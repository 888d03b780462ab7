find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(libzip 1.10 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_compile_options($<$<CONFIG:Release>:-O1>)

rlx_sources(sources programs/arrays programs/files programs/cli)
add_library(rlx_tools_common STATIC ${sources})
rlx_export_layer(rlx_tools_common tools)
rlx_precompile_headers(rlx_tools_common <fmt/format.h> <nlohmann/json.hpp>
  <flatbuffers/flatbuffers.h>)
target_link_libraries(rlx_tools_common
  PUBLIC rlx_runtime_internal fmt::fmt nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11 libzip::zip)

foreach(program rlxc rlx-run rlx-bench rlx-inspect)
  rlx_sources(sources programs/${program})
  add_executable(${program} ${sources})
  target_link_libraries(${program} PRIVATE rlx_tools_common)
  rlx_reuse_precompiled_headers(${program} rlx_tools_common)
endforeach()
target_link_libraries(rlxc PRIVATE rlx_compiler)
if(TARGET rlx_llvm)
  add_dependencies(rlxc rlx_llvm)
endif()

# The page's template travels inside rlx-inspect.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/programs/rlx-inspect/page.html)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} page_html)
file(CONFIGURE OUTPUT embedded/page_html.inc CONTENT [[R"html(@page_html@)html"]] @ONLY)
target_include_directories(rlx-inspect PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)

add_library(rlx_cache STATIC EXCLUDE_FROM_ALL cache/cache_folder.cc)
rlx_export_layer(rlx_cache tools)

add_subdirectory(provider)
add_subdirectory(python)
