# The package rlxc: installed by scikit-build-core for a wheel, and otherwise laid out in the build
# folder's python/ for the tests.

# Python can't load a library that was built with a sanitizer.
if(NOT SKBUILD AND (NOT RLX_BUILD_TESTS OR RLX_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL Release))
  return()
endif()

set(Python_FIND_STRATEGY LOCATION)
find_package(Python 3.10 QUIET
  COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import nanobind, numpy; print(nanobind.cmake_dir(), numpy.get_include(), sep=';', end='')"
    OUTPUT_VARIABLE folders ERROR_QUIET)
endif()
if(NOT folders)
  set(missing "no Python of version 3.10 or later with its headers, nanobind and NumPy was found")
  if(SKBUILD)
    message(FATAL_ERROR ${missing})
  endif()
  message(STATUS "The Python package is off: ${missing}")
  return()
endif()
list(POP_FRONT folders nanobind_folder numpy_headers)
find_package(nanobind CONFIG REQUIRED PATHS ${nanobind_folder} NO_DEFAULT_PATH)

# Debian's pyconfig.h includes a file from beside its folder, where conda's GCC doesn't look.
list(GET Python_INCLUDE_DIRS 0 python_headers)
if(python_headers MATCHES "^/usr/include/")
  add_compile_options(-idirafter/usr/include)
endif()

rlx_sources(sources extension)
nanobind_add_module(rlx_native STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK
  NB_DOMAIN rlxc ${sources})
set(package ${PROJECT_BINARY_DIR}/python/rlxc)
set_target_properties(rlx_native PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
rlx_export_layer(rlx_native tools)
target_include_directories(rlx_native SYSTEM PRIVATE ${numpy_headers})
target_link_libraries(rlx_native PRIVATE rlx_static rlx_cache)
# libgcc stays shared: glibc unwinds an ending thread with that copy, through this module's frames.
target_link_options(rlx_native PRIVATE -static-libstdc++ -Wl,--exclude-libs,ALL)

if(SKBUILD)
  install(TARGETS rlx_native DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
  rlx_installed_rpath(rlx_native . python "")
  file(GLOB license ${nanobind_folder}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${license} DESTINATION share/doc/rlxc/licenses/nanobind
    COMPONENT python EXCLUDE_FROM_ALL)
  foreach(program rlxc rlx-run rlx-bench rlx-inspect)
    install(PROGRAMS launcher.sh DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ${program}
      COMPONENT python EXCLUDE_FROM_ALL)
  endforeach()
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB links ${package}/*)
foreach(link IN LISTS links)
  if(NOT EXISTS ${link})  # Its module has moved.
    file(REMOVE ${link})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS rlxc/*.py rlxc/*.pyi rlxc/py.typed rlxc/*/__init__.py)
list(TRANSFORM entries REPLACE "(/python/rlxc/[^/]+)/__init__.py$" "\\1")
foreach(entry IN LISTS entries ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET entry FILENAME name)
  file(CREATE_LINK ${entry} ${package}/${name} SYMBOLIC)
endforeach()
configure_file(rlxc-verify.in ${PROJECT_BINARY_DIR}/bin/rlxc-verify @ONLY)

add_custom_target(rlx_python)
add_dependencies(rlx_python rlx_native rlxc)
