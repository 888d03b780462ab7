# The `fuzz` preset links these with libFuzzer. Any other build only compiles them.
function(rlx_add_fuzzer name library)
  if(RLX_FUZZ)
    add_executable(${name} ${name}.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${name}.cc)
  endif()
  target_link_libraries(${name} PRIVATE ${library})
  target_include_directories(${name} PRIVATE
    $<TARGET_PROPERTY:rlx_test_support,INTERFACE_INCLUDE_DIRECTORIES>)
endfunction()

rlx_add_fuzzer(plan_fuzzer rlx_runtime_internal)
rlx_add_fuzzer(array_fuzzer rlx_tools_common)
rlx_add_fuzzer(model_fuzzer rlx_compiler)
rlx_add_fuzzer(stablehlo_fuzzer rlx_compiler)
