# Flags and helpers that every target shares. None of them reaches a project that includes this one.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# The static library is made from machine code, which link-time optimization would withhold.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
# Sources reuse the names of their private functions, and Highway includes each one by its path.
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Unoptimized kernels are many times slower, so only a build type or a flag may ask for them.
get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(NOT CMAKE_BUILD_TYPE AND NOT is_multi_config)
  string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(RLX_CCACHE ccache)
  if(RLX_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${RLX_CCACHE})
  endif()
else()
  # The kernels rely on NaNs, infinities and the order of their sums, whatever the parent does.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math>)
endif()

find_package(Threads REQUIRED)

# Contraction is off so that a result's bits don't depend on which loop the compiler chose to fuse.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-sign-compare;-Wno-psabi;-ffp-contract=off;-fno-math-errno;-ffunction-sections;-fdata-sections>")
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
if(RLX_WARNINGS_AS_ERRORS)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()
if(RLX_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all;-g1>")
  add_link_options(-fsanitize=address,undefined)
endif()

# Sets `variable` to the C++ sources in the named folders, and in none below them.
function(rlx_sources variable)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Gives a release of `target` flags that only GCC has.
function(rlx_gcc_release_options target)
  target_compile_options(${target} PRIVATE
    "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:${ARGN}>")
endfunction()

# Compiles a release of the named sources for size. They run once, or around far longer work.
function(rlx_optimize_for_size)
  set_source_files_properties(${ARGN} PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Parses the standard library, and the headers that follow, once for all sources of `target`. The
# project's own headers stay out, or every edit of one would rebuild the whole target. clang-tidy
# reads each source without this, so a missing include is still found.
function(rlx_precompile_headers target)
  if(PROJECT_IS_TOP_LEVEL)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional>
      <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> ${ARGN})
  endif()
endfunction()

# Gives the program `target` the precompiled header of the library `source`, whose flags it shares.
function(rlx_reuse_precompiled_headers target source)
  if(PROJECT_IS_TOP_LEVEL)
    target_precompile_headers(${target} REUSE_FROM ${source})
    # GCC refuses a header that was compiled with -fPIC to a source that has only -fPIE.
    target_compile_options(${target} PRIVATE -fPIC)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  endif()
endfunction()

# Lets `target` and its users include "<layer>/...". A layer is reached only through a link of its
# own, never through the repository's root, so an include that points the wrong way can't compile.
function(rlx_export_layer target layer)
  set(folder ${PROJECT_BINARY_DIR}/layers/${layer})
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${folder}/${layer} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
endfunction()

# Makes `rpath` the whole search path of the copy of `target` that is installed in `destination`;
# an empty one removes it. Call it after install(TARGETS). CMake's own rewriting would keep the
# folder that conda's GCC adds, and have the build tree's copy search the current folder.
function(rlx_installed_rpath target destination component rpath)
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "${rpath}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(CODE "
    include([[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/install/Bundle.cmake]])
    rlx_set_rpath([[${destination}/$<TARGET_FILE_NAME:${target}>]] [[${rpath}]])"
    COMPONENT ${component})
endfunction()
