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

# These run a stored plan, so that a build of the runtime alone, as under ThreadSanitizer, has them.
rlx_add_tests(endurance_tests endurance rlx_static)
target_compile_definitions(endurance_tests PRIVATE
  RLX_STORED_PLANS="${CMAKE_CURRENT_SOURCE_DIR}/compatibility/plans")
if(NOT RLX_BUILD_COMPILER)
  return()
endif()

add_library(rlx_kernels_static STATIC)
target_link_libraries(rlx_kernels_static PUBLIC rlx_kernels)
add_library(rlx_instruction_sets_test OBJECT support/instruction_sets_test.cc)
target_link_libraries(rlx_instruction_sets_test PRIVATE rlx_test_support rlx_kernels_static)
file(GLOB families CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernels kernels/*)
foreach(family IN LISTS families)
  rlx_add_tests(${family}_kernel_tests kernels/${family}
    rlx_kernels_static rlx_instruction_sets_test)
endforeach()
# CTest shows a program as skipped only where all of its cases are.
foreach(isa avx2 avx512)
  add_test(NAME kernels_on_${isa} COMMAND elementwise_kernel_tests [${isa}])
  set_tests_properties(kernels_on_${isa} PROPERTIES SKIP_RETURN_CODE 4)
endforeach()
rlx_add_tests(runtime_tests runtime rlx_compiler)
rlx_add_tests(compiler_tests compiler rlx_compiler)
rlx_add_tests(tools_tests tools rlx_tools_common)
# Runs CUDA plans without a GPU, for the end-to-end tests.
rlx_sources(sources pretended)
if(sources)
  add_executable(pretended-run ${sources})
  target_link_libraries(pretended-run PRIVATE rlx_tools_common)
  target_include_directories(pretended-run PRIVATE ${folder})
endif()
if(NOT RLX_SANITIZE)
  add_library(rlx_pretended MODULE pretended/module/module.cc)
  target_link_libraries(rlx_pretended PRIVATE rlx_runtime_internal)
  target_include_directories(rlx_pretended PRIVATE ${folder})
  target_link_options(rlx_pretended PRIVATE
    -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL -Wl,--no-undefined)
  set_target_properties(rlx_pretended PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
add_subdirectory(fuzz)
