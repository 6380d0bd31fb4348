add_library(seqparity_hash_cases STATIC hash_cases.cc sample_case.cc)
add_library(seqparity::hash_cases ALIAS seqparity_hash_cases)
seqparity_compile_options(seqparity_hash_cases)
target_compile_options(seqparity_hash_cases PRIVATE -O1)
target_compile_definitions(seqparity_hash_cases PRIVATE SEQPARITY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(seqparity_hash_cases PUBLIC seqparity::core)

# Also shows that seqparity::cpu links without OpenBLAS.
add_executable(print_hashes print_hashes.cc)
seqparity_compile_options(print_hashes)
target_link_libraries(print_hashes PRIVATE seqparity::cpu seqparity::hash_cases)

seqparity_test(optimized
  SOURCES backends_test.cc large_output_test.cc library_test.cc linear_attention_test.cc
    stream_test.cc timetable_test.cc
  USES seqparity::cpu seqparity::openblas seqparity::cpu_layers seqparity::reference seqparity::hash_cases)
seqparity_test(allocation SOURCES allocation_test.cc
  USES seqparity::cpu seqparity::openblas seqparity::hash_cases ${CMAKE_DL_LIBS})
seqparity_test(activation SOURCES activation_test.cc USES seqparity::cpu)
# Its opt-in tests loop over all 2^32 floats.
target_compile_options(test_activation PRIVATE -O1)
