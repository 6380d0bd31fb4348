find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

# seqparity_test(NAME SOURCES ... USES ...): one GoogleTest program, run by ctest as one test.
function(seqparity_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(test_${name} ${arg_SOURCES})
  seqparity_compile_options(test_${name})
  # Optimising test bodies costs more time than it saves. One unit a program parses GoogleTest once.
  target_compile_options(test_${name} PRIVATE -O0)
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ${SEQPARITY_UNITY_TESTS} UNITY_BUILD_BATCH_SIZE 0)
  target_compile_definitions(test_${name} PRIVATE SEQPARITY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(test_${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

option(SEQPARITY_UNITY_TESTS "Compile each test program as one unit" ON)

foreach(folder core optimized gpu oracle diagnosis formats selftest reports harness cli plugins)
  add_subdirectory(${folder})
endforeach()

add_test(NAME architecture COMMAND ${SEQPARITY_SCHEMA_PYTHON} -B -m unittest architecture_test
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
