# Run by `cmake --install`: cuts the installed binaries loose from the build environment.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25...4.4)

# Makes absolute a `path` that may be relative to the prefix. DESTDIR is not a part of it.
function(rlx_installed_path variable path)
  cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
  cmake_path(ABSOLUTE_PATH path NORMALIZE)
  set(${variable} "${path}" PARENT_SCOPE)
endfunction()

function(rlx_set_rpath path rpath)
  rlx_installed_path(file "${path}")
  string(PREPEND file "$ENV{DESTDIR}")
  if(NOT EXISTS "${file}")
    return()  # Its rule is EXCLUDE_FROM_ALL.
  elseif(rpath STREQUAL "")
    file(RPATH_REMOVE FILE "${file}")
  else()
    file(RPATH_SET FILE "${file}" NEW_RPATH "${rpath}")
  endif()
endfunction()

# Lists the shared libraries that `binaries` need, apart from the system's.
function(rlx_foreign_libraries variable binaries)
  set(libraries)
  if(binaries)
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
      POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/")
  endif()
  set(${variable} "${libraries}" PARENT_SCOPE)
endfunction()

function(rlx_strip_if_asked strip path)
  if(CMAKE_INSTALL_DO_STRIP AND strip)
    execute_process(COMMAND "${strip}" "$ENV{DESTDIR}${path}" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

# Copies into `folder` the shared libraries that `binaries` need, apart from the system's, and lists
# the originals in `variable`. Each is a plain file with the name that the loader asks for, since a
# wheel can't hold a symbolic link.
function(rlx_bundle_libraries variable folder strip binaries)
  rlx_foreign_libraries(libraries "${binaries}")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    rlx_installed_path(destination "${folder}")
    # libzip links it. An application that searches `folder` must still get its system's OpenSSL.
    if(name MATCHES "^libcrypto")
      string(APPEND destination /crypto)
    endif()
    file(REAL_PATH "${library}" original)
    file(INSTALL "${original}" DESTINATION "${destination}" TYPE PROGRAM RENAME ${name})
    rlx_strip_if_asked("${strip}" "${destination}/${name}")
  endforeach()
  set(${variable} ${libraries} PARENT_SCOPE)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
