# Links a module to the imported `library`, and lets it load in a process whose libstdc++ is older
# than the two need, such as a Python that has imported NumPy.
function(rlx_link_isolated module library)
  find_program(RLX_PYTHON3 python3 REQUIRED)
  target_link_libraries(${module} PRIVATE ${library})
  set_target_properties(${library} PROPERTIES IMPORTED_GLOBAL ON)  # For the rules that install it.
  set(file $<TARGET_FILE_DIR:${library}>/$<TARGET_SONAME_FILE_NAME:${library}>)
  set_target_properties(${module} PROPERTIES
    RLX_ISOLATED_LIBRARY ${file} BUILD_RPATH $ORIGIN/rlx/modules)
  add_custom_command(TARGET ${module} POST_BUILD VERBATIM
    COMMAND ${CMAKE_COMMAND} -DMODULE=$<TARGET_FILE:${module}> -DLIBRARY=${file}
      -DPYTHON=${RLX_PYTHON3} -DCMAKE_OBJDUMP=${CMAKE_OBJDUMP}
      -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/install/IsolateModule.cmake)
endfunction()
