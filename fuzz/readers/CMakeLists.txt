# libFuzzer programs, which ci/fuzz-readers builds and runs.
if(SEQPARITY_FUZZ_READERS AND NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "SEQPARITY_FUZZ_READERS needs Clang, but the compiler is ${CMAKE_CXX_COMPILER_ID}")
endif()

foreach(reader case golden npy report result waivers)
  if(SEQPARITY_FUZZ_READERS)
    add_executable(fuzz_${reader} ${reader}.cc)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  else()
    # Not built, but clang-tidy finds the compile command.
    add_library(fuzz_${reader} OBJECT EXCLUDE_FROM_ALL ${reader}.cc)
  endif()
  seqparity_compile_options(fuzz_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE seqparity::formats seqparity::reports)
endforeach()
