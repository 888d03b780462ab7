# find_package(rlx) defines rlx::runtime_shared, rlx::runtime_static and rlx::runtime. The last is
# the shared library, or the static one where RLX_USE_STATIC_LIBS is on.

include("${CMAKE_CURRENT_LIST_DIR}/rlxTargets.cmake")

if(NOT TARGET rlx::runtime)
  if(RLX_USE_STATIC_LIBS)
    add_library(rlx::runtime ALIAS rlx::runtime_static)
  else()
    add_library(rlx::runtime ALIAS rlx::runtime_shared)
  endif()
endif()
