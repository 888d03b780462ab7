# Finds what the runtime is built from: RLX_HIGHWAY_INCLUDE, RLX_FLATC and RLX_FLATBUFFERS_INCLUDE.
# Where the machine lacks them, their pinned versions are installed into the build folder.
#
# Their CMake packages are not used. Only headers and a program of the building machine are needed,
# which suit any target, and a parent project stays free to have other versions of both.

function(rlx_check_highway is_valid folder)
  file(READ ${folder}/hwy/base.h header)
  if(NOT header MATCHES "#define HWY_MAJOR 1\n#define HWY_MINOR ([4-9]|[1-9][0-9])")
    set(${is_valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(rlx_flatc_version variable program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE output ERROR_QUIET)
  string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${output}")
  set(${variable} "${version}" PARENT_SCOPE)
endfunction()

function(rlx_check_flatc is_valid program)
  rlx_flatc_version(version ${program})
  if(NOT version VERSION_GREATER_EQUAL 25.12)
    set(${is_valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Generated code compiles only against the headers of its generator's version.
function(rlx_check_flatbuffers is_valid folder)
  file(STRINGS ${folder}/flatbuffers/base.h lines REGEX "^#define FLATBUFFERS_VERSION_[A-Z]+ [0-9]")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . version)
  rlx_flatc_version(wanted ${RLX_FLATC})
  if(NOT version VERSION_EQUAL wanted)
    set(${is_valid} FALSE PARENT_SCOPE)
  endif()
endfunction()

# The arguments say where to look.
function(rlx_find_runtime_dependencies)
  find_path(RLX_HIGHWAY_INCLUDE hwy/base.h PATH_SUFFIXES include
    VALIDATOR rlx_check_highway DOC "The folder that holds Highway's hwy/" ${ARGN})
  find_program(RLX_FLATC flatc PATH_SUFFIXES bin
    VALIDATOR rlx_check_flatc DOC "The FlatBuffers compiler" ${ARGN})
  if(RLX_FLATC)
    find_path(RLX_FLATBUFFERS_INCLUDE flatbuffers/base.h PATH_SUFFIXES include
      VALIDATOR rlx_check_flatbuffers DOC "The folder that holds flatbuffers/" ${ARGN})
  endif()
endfunction()

function(rlx_fetch_runtime_dependencies)
  set(prefix ${PROJECT_BINARY_DIR}/dependencies)
  find_program(RLX_FETCH_PYTHON python3 NO_CACHE)
  if(RLX_FETCH_PYTHON AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
    message(STATUS "Installing FlatBuffers and Highway from conda-forge into ${prefix}")
    execute_process(COMMAND ${RLX_FETCH_PYTHON} -B -m tools.project.setup.runtime_dependencies ${prefix}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
  if(NOT RLX_FLATBUFFERS_INCLUDE)
    unset(RLX_FLATC CACHE)
  endif()
  rlx_find_runtime_dependencies(PATHS ${prefix} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endfunction()

rlx_find_runtime_dependencies()
if(NOT RLX_HIGHWAY_INCLUDE OR NOT RLX_FLATBUFFERS_INCLUDE)
  rlx_fetch_runtime_dependencies()
endif()
if(NOT RLX_HIGHWAY_INCLUDE OR NOT RLX_FLATBUFFERS_INCLUDE)
  message(FATAL_ERROR
    "The rlx runtime needs the headers of Highway 1.4 and FlatBuffers 25.12 or later, and flatc. "
    "They were not found, and fetching them takes python3 and the network, with "
    "FETCHCONTENT_FULLY_DISCONNECTED off. Add their prefix to CMAKE_PREFIX_PATH, or set "
    "RLX_HIGHWAY_INCLUDE, RLX_FLATBUFFERS_INCLUDE and RLX_FLATC.")
endif()
