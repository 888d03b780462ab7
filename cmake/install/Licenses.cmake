# Run by `cmake --install`: copies the licences of other projects' code from their conda packages.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)

# Installs into `folder` the licence of the package that `record`, a file of conda-meta, describes.
function(rlx_install_package_license folder prefix record)
  string(JSON name GET "${record}" name)
  string(JSON version GET "${record}" version)
  string(JSON license GET "${record}" license)
  string(JSON unpacked ERROR_VARIABLE ignored GET "${record}" extracted_package_dir)
  rlx_installed_path(destination "${folder}/${name}")

  # Most packages leave their licence in the package cache, and GCC's put theirs in the prefix.
  file(GLOB texts "${unpacked}/info/licenses/*")
  if(record MATCHES "\"(share/licenses/[^\"]+)\"")
    list(APPEND texts "${prefix}/${CMAKE_MATCH_1}")
  endif()
  if(NOT texts)
    message(WARNING "The text of the licence of ${name} is no longer in conda's package cache. "
      "Create the environment again before you distribute this build.")
  endif()
  if(license MATCHES "^GPL-3" AND EXISTS /usr/share/common-licenses/GPL-3)
    list(APPEND texts /usr/share/common-licenses/GPL-3)
  endif()

  set(notice "${destination}/NOTICE.txt")
  file(WRITE "$ENV{DESTDIR}${notice}" "${name} ${version}, under ${license}.\n"
    "It is conda-forge's build, whose recipe names the source.\n")
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${notice}")
  file(INSTALL ${texts} DESTINATION "${destination}")
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()

# Does so for each package that holds one of `files`, which lie in a prefix's lib or include.
function(rlx_install_licenses folder files)
  list(FILTER files INCLUDE REGEX "/(lib|include)/")
  list(TRANSFORM files REPLACE "^(.*)/(lib|include)/.*$" "\\1" OUTPUT_VARIABLE prefixes)
  list(REMOVE_DUPLICATES prefixes)
  foreach(prefix IN LISTS prefixes)
    file(GLOB records "${prefix}/conda-meta/*.json")
    foreach(path IN LISTS records)
      file(READ "${path}" record)
      foreach(file IN LISTS files)
        file(RELATIVE_PATH relative "${prefix}" "${file}")
        string(FIND "${record}" "\"${relative}\"" position)
        if(position GREATER_EQUAL 0)
          rlx_install_package_license("${folder}" "${prefix}" "${record}")
          break()
        endif()
      endforeach()
    endforeach()
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} PARENT_SCOPE)
endfunction()
