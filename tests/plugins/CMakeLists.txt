seqparity_test(conventions
  SOURCES conventions_test.cc kernel_adapter_test.cc library_kernels.cc
  USES seqparity::harness seqparity::reference)

enable_language(C)
set(example ${PROJECT_SOURCE_DIR}/examples/c_plugin)

# Without sanitizers: the gate, not they, must catch these libraries' faults.
function(test_library name)
  add_library(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${SEQPARITY_WERROR}>:-Werror>)
  target_link_libraries(${name} PRIVATE m)
endfunction()

test_library(example_plugin OBJECT ${example}/glue.c ${example}/my_gru.c)
target_compile_definitions(example_plugin PRIVATE seqparity_plugin=example_plugin)
target_link_libraries(example_plugin PUBLIC seqparity::plugin)
test_library(specimen MODULE specimen.c)
target_link_libraries(specimen PRIVATE example_plugin)

# Nothing in that folder ever changes.
set(frozen ${PROJECT_SOURCE_DIR}/tests/fixtures/format1)
test_library(format1 MODULE ${frozen}/plugin.c)
target_include_directories(format1 PRIVATE ${frozen})
target_link_libraries(format1 PRIVATE dlpack::dlpack)
set_target_properties(format1 PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

test_library(mock_cuda MODULE mock_cuda.c)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY mock)

add_test(NAME plugins COMMAND ${SEQPARITY_SCHEMA_PYTHON} -B -m unittest plugin_test
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set(environment
  SEQPARITY=$<TARGET_FILE:seqparity> PLUGINS=${CMAKE_CURRENT_BINARY_DIR} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli
  CMAKE=${CMAKE_COMMAND} CTEST=${CMAKE_CTEST_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR})
set_tests_properties(plugins PROPERTIES ENVIRONMENT "${environment}")
