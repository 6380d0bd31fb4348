foreach(suite commands format1 gate workflow)
  add_test(NAME cli_${suite} COMMAND ${SEQPARITY_SCHEMA_PYTHON} -B -m unittest ${suite}_test
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli_${suite} PROPERTIES ENVIRONMENT "SEQPARITY=$<TARGET_FILE:seqparity>")
endforeach()
