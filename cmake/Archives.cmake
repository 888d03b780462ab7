# The archives that CPack makes: by CPackRuntimeConfig.cmake what an application needs, and by
# CPackConfig.cmake all that was built.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CHECKSUM SHA256)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

# Writes the settings for one archive, of the components that follow.
function(rlx_add_archive settings name)
  set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/${settings})
  set(CPACK_PACKAGE_FILE_NAME ${name}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_INSTALL_CMAKE_PROJECTS)
  foreach(component IN LISTS ARGN)
    list(APPEND CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ${PROJECT_NAME} ${component} /)
  endforeach()
  include(CPack)
endfunction()

set(runtime_components runtime development cuda regex)
rlx_add_archive(CPackRuntimeConfig.cmake rlx-runtime ${runtime_components})
if(RLX_BUILD_COMPILER)
  rlx_add_archive(CPackConfig.cmake rlxc ${runtime_components} programs provider onednn)
else()
  rlx_add_archive(CPackConfig.cmake rlx-runtime ${runtime_components})
endif()
