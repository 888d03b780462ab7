rlx_sources(sources api plan session execution system device text thunks thunks/checks)
add_library(rlx_runtime_objects OBJECT ${sources})
rlx_export_layer(rlx_runtime_objects runtime)
rlx_precompile_headers(rlx_runtime_objects <flatbuffers/flatbuffers.h>)
target_link_libraries(rlx_runtime_objects PUBLIC rlx_kernels rlx_schema)
target_include_directories(rlx_runtime_objects PUBLIC include)
set_source_files_properties(api/c_api_plan.cc PROPERTIES
  COMPILE_DEFINITIONS RLX_VERSION="${PROJECT_VERSION}")
rlx_gcc_release_options(rlx_runtime_objects
  -fno-align-functions -fno-align-jumps -fno-reorder-blocks-and-partition)
rlx_sources(device_sources device)
rlx_optimize_for_size(${device_sources} api/c_api_host.cc api/c_api_plan.cc
  plan/native_code.cc plan/plan.cc plan/plan_file.cc session/chunk_queue.cc
  session/kept_cache.cc
  system/error.cc system/module.cc system/system_limits.cc text/quoted.cc
  thunks/algebra.cc thunks/host.cc thunks/provided.cc thunks/selection.cc thunks/sparse.cc
  thunks/trees.cc)

set(objects $<TARGET_OBJECTS:rlx_runtime_objects> $<TARGET_OBJECTS:rlx_kernels>)
add_library(rlx SHARED ${objects})
# For this project's own programs and modules, which call more than the C API.
add_library(rlx_static STATIC EXCLUDE_FROM_ALL ${objects})
set_target_properties(rlx_static PROPERTIES OUTPUT_NAME rlx_internal)

# librlx.a is one object that has its own private C++ library, as librlx.so does.
list(JOIN objects "$<SEMICOLON>" object_list)
set(sealed ${CMAKE_CURRENT_BINARY_DIR}/$<CONFIG>/rlx.o)
set(seal ${PROJECT_SOURCE_DIR}/cmake/SealObjects.cmake)
add_custom_command(
  OUTPUT ${sealed}
  COMMAND ${CMAKE_COMMAND} "-DOBJECTS=${object_list}" -DOUTPUT=${sealed}
          -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS}"
          -DTARGET_TRIPLE=${CMAKE_CXX_COMPILER_TARGET} -DSYSROOT=${CMAKE_SYSROOT}
          -DNM=${CMAKE_NM} -DOBJCOPY=${CMAKE_OBJCOPY} -P ${seal}
  DEPENDS rlx_runtime_objects rlx_kernels ${objects} ${seal}
  COMMENT "Sealing the runtime into one object"
  VERBATIM)
add_library(rlx_sealed STATIC ${sealed})
set_target_properties(rlx_sealed PROPERTIES
  OUTPUT_NAME rlx EXPORT_NAME runtime_static LINKER_LANGUAGE C)

foreach(library rlx rlx_static rlx_sealed)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endforeach()
foreach(library rlx rlx_static)
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(rlx_sealed INTERFACE m pthread ${CMAKE_DL_LIBS})

add_library(rlx::runtime_shared ALIAS rlx)
add_library(rlx::runtime_static ALIAS rlx_sealed)
if(RLX_USE_STATIC_LIBS)
  add_library(rlx::runtime ALIAS rlx_sealed)
else()
  add_library(rlx::runtime ALIAS rlx)
endif()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
set_target_properties(rlx PROPERTIES EXPORT_NAME runtime_shared
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
target_link_options(rlx PRIVATE -Wl,--version-script=${exports})
if(NOT RLX_SANITIZE)
  target_link_options(rlx PRIVATE -static-libstdc++ -static-libgcc -Wl,--no-undefined)
  target_sources(rlx PRIVATE api/shared/no_demangler.cc)
endif()

add_subdirectory(onednn)
add_subdirectory(regex)

# The runtime with its inner headers, for the compiler and the tests.
add_library(rlx_runtime_internal INTERFACE)
target_link_libraries(rlx_runtime_internal INTERFACE rlx_static rlx_schema)
target_include_directories(rlx_runtime_internal INTERFACE
  $<TARGET_PROPERTY:rlx_runtime_objects,INTERFACE_INCLUDE_DIRECTORIES>)
