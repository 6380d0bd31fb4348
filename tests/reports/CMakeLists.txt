seqparity_test(reports
  SOURCES evidence_test.cc json_test.cc merge_test.cc status_test.cc waivers_test.cc writers_test.cc
  USES seqparity::reports)

# Independent parsers check what the writers make. Debian's python3-jsonschema is for its own interpreter.
add_executable(print_sample_report print_sample_report.cc)
seqparity_compile_options(print_sample_report)
target_compile_options(print_sample_report PRIVATE -O0)
target_link_libraries(print_sample_report PRIVATE seqparity::reports)
function(has_jsonschema result interpreter)
  execute_process(COMMAND ${interpreter} -c "import jsonschema" RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(SEQPARITY_SCHEMA_PYTHON python3 VALIDATOR has_jsonschema REQUIRED)
add_test(NAME report_syntax
  COMMAND ${SEQPARITY_SCHEMA_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_syntax.py $<TARGET_FILE:print_sample_report>)
