# A project of its own, built against an installed rlxc:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/it/is && cmake --build build
#   build/run_plan build/model.plan 1 -2 3 -4
#   build/embedded_plan
cmake_minimum_required(VERSION 3.18)
project(rlx_examples LANGUAGES C)

find_package(rlx 0.1 REQUIRED)

add_executable(run_plan run_plan.c)
target_link_libraries(run_plan PRIVATE rlx::runtime)

find_program(RLXC rlxc)
if(NOT RLXC)
  message(STATUS "rlxc was not found, so the example that embeds a plan is left out")
  return()
endif()

set(model ${CMAKE_CURRENT_SOURCE_DIR}/model.onnxtxt)
set(plan ${CMAKE_CURRENT_BINARY_DIR}/model.plan)
add_custom_command(OUTPUT ${plan} COMMAND ${RLXC} ${model} -o ${plan} DEPENDS ${model} VERBATIM)

add_executable(embedded_plan embedded_plan.c)
target_compile_definitions(embedded_plan PRIVATE PLAN_PATH="${plan}")
set_source_files_properties(embedded_plan.c PROPERTIES OBJECT_DEPENDS ${plan})
target_link_libraries(embedded_plan PRIVATE rlx::runtime_static)
# Without this the program would need libgcc_s.so.1 too, beside the C library.
target_link_options(embedded_plan PRIVATE -static-libgcc)
