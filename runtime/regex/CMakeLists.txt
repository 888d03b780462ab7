# librlx_regex.so, which the runtime loads only for a plan that has a regular expression.
option(RLX_BUILD_REGEX "Build the module of regular expressions if RE2 is found"
  ${PROJECT_IS_TOP_LEVEL})
if(RLX_BUILD_REGEX AND NOT CMAKE_CROSSCOMPILING)
  find_package(re2 CONFIG QUIET)
endif()
if(NOT RLX_BUILD_REGEX OR NOT re2_FOUND)
  message(STATUS "The module of regular expressions is not built")
  return()
endif()

add_library(rlx_regex MODULE regex_module.cc)
target_include_directories(rlx_regex PRIVATE
  $<TARGET_PROPERTY:rlx_runtime_objects,INTERFACE_INCLUDE_DIRECTORIES>)
rlx_link_isolated(rlx_regex re2::re2)
# Whatever runs plans may need it.
add_dependencies(rlx_static rlx_regex)
