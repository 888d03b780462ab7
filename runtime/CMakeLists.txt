rlx_sources(sources . thunks)
add_library(rlx_runtime_objects OBJECT ${sources})
rlx_export_layer(rlx_runtime_objects runtime)
target_link_libraries(rlx_runtime_objects PUBLIC rlx_kernels rlx_schema)
target_include_directories(rlx_runtime_objects PUBLIC include)
set_source_files_properties(c_api_plan.cc PROPERTIES
  COMPILE_DEFINITIONS RLX_VERSION="${PROJECT_VERSION}")

set(objects $<TARGET_OBJECTS:rlx_runtime_objects> $<TARGET_OBJECTS:rlx_kernels>)
add_library(rlx SHARED ${objects})
add_library(rlx_static STATIC ${objects})
foreach(library rlx rlx_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME rlx LINKER_LANGUAGE CXX)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rlx PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
target_link_options(rlx PRIVATE -Wl,--version-script=${exports})
if(NOT RLX_SANITIZE)
  target_link_options(rlx PRIVATE -static-libstdc++ -static-libgcc -Wl,--no-undefined)
endif()

add_subdirectory(onednn)

# The runtime with its inner headers, for the compiler and the tests.
add_library(rlx_runtime_internal INTERFACE)
target_link_libraries(rlx_runtime_internal INTERFACE rlx_static rlx_schema)
target_include_directories(rlx_runtime_internal INTERFACE
  $<TARGET_PROPERTY:rlx_runtime_objects,INTERFACE_INCLUDE_DIRECTORIES>)
