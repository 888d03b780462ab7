# Gives a module its libraries, with a libstdc++ that no other in the process can displace.
# `cmake --install` includes it. As a script it serves the build's MODULE, which links LIBRARY.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25...4.4)
include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)

function(rlx_isolate_file python source target)
  execute_process(
    COMMAND "${python}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/isolate_library.py" "${source}" "${target}"
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Copies `library` and those that it needs into `folder`, and lists the originals in `variable`.
# A library that is content with the system's libstdc++ is left to the system.
function(rlx_isolate_libraries variable python folder strip library)
  rlx_foreign_libraries(libraries "${library}")
  if(NOT libraries MATCHES "/libstdc\\+\\+\\.so")
    set(${variable} "" PARENT_SCOPE)
    return()
  endif()
  list(APPEND libraries "${library}")
  rlx_installed_path(destination "${folder}")
  file(MAKE_DIRECTORY "$ENV{DESTDIR}${destination}")
  foreach(original IN LISTS libraries)
    cmake_path(GET original FILENAME name)
    string(REPLACE libstdc++ librlxc++ name ${name})
    rlx_isolate_file("${python}" "${original}" "$ENV{DESTDIR}${destination}/${name}")
    rlx_strip_if_asked("${strip}" "${destination}/${name}")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${destination}/${name}")
  endforeach()
  set(${variable} ${libraries} PARENT_SCOPE)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  unset(ENV{DESTDIR})
  cmake_path(GET MODULE PARENT_PATH folder)
  rlx_isolate_libraries(libraries "${PYTHON}" "${folder}/rlx/modules" "" "${LIBRARY}")
  if(libraries)
    rlx_isolate_file("${PYTHON}" "${MODULE}" "${MODULE}")
  endif()
endif()
