# What `cmake --install` lays out, in the components that docs/install.md describes. Every path in
# it is relative, so that the prefix can be moved.

# Modules are sought in ../lib of a program, so lib64 is not the default on any system.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(private_folder ${CMAKE_INSTALL_LIBDIR}/rlx)
set(doc_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/rlxc)
set(generated ${PROJECT_BINARY_DIR}/package)

# All that is installed, which is less to build than `all`.
add_custom_target(rlx_installed)
add_dependencies(rlx_installed rlx rlx_sealed)

# Installs the project's licence, and those of Highway, FlatBuffers and the HEADERS, whose code is
# compiled in. The libraries that the BUNDLE_FOR targets need, but for the system's, go into the
# private folder with theirs. So does the library that a module ISOLATEs, into `modules` there.
function(rlx_install_dependencies component)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "ISOLATE" "HEADERS;BUNDLE_FOR")
  list(APPEND _HEADERS
    ${RLX_HIGHWAY_INCLUDE}/hwy/base.h ${RLX_FLATBUFFERS_INCLUDE}/flatbuffers/base.h)
  list(TRANSFORM _BUNDLE_FOR REPLACE "(.+)" "$<TARGET_FILE:\\1>")
  install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${doc_folder} COMPONENT ${component})
  install(CODE "
    include([[${PROJECT_SOURCE_DIR}/cmake/install/IsolateModule.cmake]])
    include([[${PROJECT_SOURCE_DIR}/cmake/install/Licenses.cmake]])
    rlx_bundle_libraries(bundled [[${private_folder}]] [[${CMAKE_STRIP}]] [[${_BUNDLE_FOR}]])
    rlx_isolate_libraries(isolated [[${RLX_PYTHON3}]] [[${private_folder}/modules]]
      [[${CMAKE_STRIP}]] [[${_ISOLATE}]])
    rlx_install_licenses([[${doc_folder}/licenses]] \"\${bundled};\${isolated};${_HEADERS}\")"
    COMPONENT ${component})
endfunction()

# ---- runtime and development ----

install(TARGETS rlx rlx_sealed EXPORT rlx
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  ARCHIVE COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
rlx_installed_rpath(rlx ${CMAKE_INSTALL_LIBDIR} runtime "")
rlx_install_dependencies(runtime)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/include/ TYPE INCLUDE COMPONENT development)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rlx)
install(EXPORT rlx NAMESPACE rlx:: FILE rlxTargets.cmake
  DESTINATION ${package_folder} COMPONENT development)
# A program works with every later library of the same soname, which is the major version.
write_basic_package_version_file(${generated}/rlxConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/install/rlxConfig.cmake ${generated}/rlxConfigVersion.cmake
  DESTINATION ${package_folder} COMPONENT development)

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/install/rlx.pc.in ${generated}/rlx.pc @ONLY)
install(FILES ${generated}/rlx.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

# ---- programs ----

if(RLX_BUILD_COMPILER)
  set(programs rlxc rlx-run rlx-bench rlx-inspect)
  add_dependencies(rlx_installed ${programs})
  install(TARGETS ${programs} COMPONENT programs)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  foreach(program IN LISTS programs)
    rlx_installed_rpath(${program} ${CMAKE_INSTALL_BINDIR} programs
      $ORIGIN/${lib_from_bin}/rlx:$ORIGIN/${lib_from_bin}/rlx/crypto)
  endforeach()
  find_file(cli11_header CLI/CLI.hpp NO_CACHE)
  find_file(json_header nlohmann/json.hpp NO_CACHE)
  set(headers ${cli11_header} ${json_header})
  if(TARGET rlx_llvm)
    install(TARGETS rlx_llvm DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT programs)
    rlx_installed_rpath(rlx_llvm ${CMAKE_INSTALL_LIBDIR} programs $ORIGIN/rlx)
    find_file(llvm_header llvm-c/Core.h NO_CACHE)
    list(APPEND headers ${llvm_header})
    list(APPEND programs rlx_llvm)
  endif()
  rlx_install_dependencies(programs BUNDLE_FOR ${programs} HEADERS ${headers})
endif()

# ---- provider ----

if(TARGET rlx_provider)
  add_dependencies(rlx_installed rlx_provider)
  install(TARGETS rlx_provider DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT provider)
  rlx_installed_rpath(rlx_provider ${CMAKE_INSTALL_LIBDIR} provider "")
  rlx_install_dependencies(provider HEADERS ${RLX_BLAKE3_INCLUDE}/llvm-c/blake3.h ${json_header})
endif()

# ---- cuda, onednn and regex ----

if(TARGET rlx_cuda)
  add_dependencies(rlx_installed rlx_cuda)
  install(TARGETS rlx_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
  # cuBLAS and cuDNN are those that the process has loaded already, pip's beside a wheel, or the
  # machine's.
  set(pip_folders "")
  if(SKBUILD)
    set(pip_folders $ORIGIN/../../nvidia/cu13/lib:$ORIGIN/../../nvidia/cudnn/lib)
  endif()
  rlx_installed_rpath(rlx_cuda ${CMAKE_INSTALL_LIBDIR} cuda "${pip_folders}")
endif()

foreach(module onednn regex)
  if(TARGET rlx_${module})
    add_dependencies(rlx_installed rlx_${module})
    install(TARGETS rlx_${module} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${module})
    rlx_installed_rpath(rlx_${module} ${CMAKE_INSTALL_LIBDIR} ${module} $ORIGIN/rlx/modules)
    get_target_property(library rlx_${module} RLX_ISOLATED_LIBRARY)
    rlx_install_dependencies(${module} ISOLATE ${library})
  endif()
endforeach()
