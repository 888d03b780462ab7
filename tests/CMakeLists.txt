find_package(Catch2 3 CONFIG REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# Tests are compiled far more often than they run long.
add_compile_options($<$<CONFIG:Release>:-O0>)

add_library(rlx_test_support INTERFACE)
set(folder ${PROJECT_BINARY_DIR}/layers/tests)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/tests SYMBOLIC)
target_include_directories(rlx_test_support INTERFACE ${folder})
target_link_libraries(rlx_test_support INTERFACE Catch2::Catch2WithMain Threads::Threads)

# One program for the tests in `folder`, linked with the libraries that follow.
function(rlx_add_tests name folder)
  rlx_sources(sources ${folder})
  if(sources)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE rlx_test_support ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
  endif()
endfunction()

add_library(rlx_kernels_static STATIC)
target_link_libraries(rlx_kernels_static PUBLIC rlx_kernels)
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernels kernels/*)
foreach(family IN LISTS families)
  rlx_add_tests(${family}_kernel_tests kernels/${family} rlx_kernels_static)
endforeach()
rlx_add_tests(runtime_tests runtime rlx_compiler)
rlx_add_tests(compiler_tests compiler rlx_compiler)
rlx_add_tests(tools_tests tools rlx_tools_common)
add_subdirectory(fuzz)
