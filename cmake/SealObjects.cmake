# A script: links OBJECTS, and what they use of COMPILER's own libraries, into the one object OUTPUT,
# which defines rlx_* and nothing else. A C compiler of any version can then link it, and no inline
# function or template in it meets an application's copy.

# CMake counts a precompiled header among the objects of its library.
list(FILTER OBJECTS EXCLUDE REGEX "\\.[gp]ch$")

separate_arguments(driver UNIX_COMMAND "${FLAGS}")
list(PREPEND driver ${COMPILER})
if(TARGET_TRIPLE)
  list(APPEND driver --target=${TARGET_TRIPLE})
endif()
if(SYSROOT)
  list(APPEND driver --sysroot=${SYSROOT})
endif()

function(run output_variable)
  execute_process(COMMAND ${ARGN}
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${output_variable} "${output}" PARENT_SCOPE)
endfunction()

# The unwinder is left out: a process needs just one, and every C compiler links it.
run(cxx_library ${driver} -print-file-name=libstdc++.a)
run(support_library ${driver} -print-libgcc-file-name)
if(NOT IS_ABSOLUTE "${cxx_library}")
  message(FATAL_ERROR "The runtime needs libstdc++.a, which ${COMPILER} lacks. Install it: Fedora "
    "and its kin have it in libstdc++-static.")
endif()

cmake_path(GET OUTPUT PARENT_PATH folder)
file(MAKE_DIRECTORY ${folder})
# With its section groups dissolved, a later link can't drop one in favour of the application's.
run(ignored ${driver} -r -nostdlib -Wl,--force-group-allocation -o ${OUTPUT}.open
  ${OBJECTS} ${cxx_library} ${support_library})

# objcopy can't make a symbol local that GCC has marked unique, until it has been made weak.
run(symbols ${NM} --defined-only --portability ${OUTPUT}.open)
string(REGEX MATCHALL "[^ \n]+ u " unique "${symbols}")
list(TRANSFORM unique REPLACE "(.+) u " "--weaken-symbol=\\1")
run(ignored ${OBJCOPY} ${unique} ${OUTPUT}.open)
run(ignored ${OBJCOPY} --wildcard --keep-global-symbol=rlx_* ${OUTPUT}.open ${OUTPUT})
file(REMOVE ${OUTPUT}.open)
