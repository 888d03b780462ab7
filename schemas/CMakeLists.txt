file(GLOB_RECURSE schemas CONFIGURE_DEPENDS *.fbs)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(headers)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM stem)
  list(APPEND headers ${generated}/schemas/${stem}_generated.h)
endforeach()

add_custom_command(
  OUTPUT ${headers}
  COMMAND ${RLX_FLATC} --cpp --cpp-std c++17 --scoped-enums --cpp-field-case-style lower
          -I ${CMAKE_CURRENT_SOURCE_DIR} -o ${generated}/schemas ${schemas}
  DEPENDS ${schemas} ${RLX_FLATC}
  COMMENT "Generating the plan's accessors")

add_library(rlx_schema INTERFACE ${headers})
target_include_directories(rlx_schema SYSTEM INTERFACE $<BUILD_INTERFACE:${generated}>
  ${RLX_FLATBUFFERS_INCLUDE})
