# The sources of optimized/gpu, compiled for the CPU against the headers in emulation/. Nothing here is
# installed, and none of it needs the CUDA toolkit.
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS context)

set(gpu_dir ${PROJECT_SOURCE_DIR}/optimized/gpu)
get_target_property(module_dir seqparity_gpu_backends MODULE_DIR)
get_target_property(sources seqparity_gpu_backends GPU_SOURCES)
list(TRANSFORM sources PREPEND ${gpu_dir}/)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)

# Without the instruction, std::fma is a slow call.
include(CheckCXXSourceRuns)
check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"fma\"); }" SEQPARITY_HOST_HAS_FMA)

add_library(seqparity_emulation STATIC
  emulation/blas.cc emulation/blocks.cc emulation/fiber.cc emulation/memory.cc emulation/streams.cc)
seqparity_compile_options(seqparity_emulation)
target_include_directories(seqparity_emulation PUBLIC emulation)
target_compile_options(seqparity_emulation
  PUBLIC -Wno-unknown-pragmas $<$<BOOL:${SEQPARITY_HOST_HAS_FMA}>:-mfma>)
target_link_libraries(seqparity_emulation
  PUBLIC seqparity::gpu_backends PRIVATE Boost::context PkgConfig::openblas)

add_library(seqparity_gpu_emulated STATIC ${sources})
seqparity_compile_options(seqparity_gpu_emulated)
if(NOT SEQPARITY_SANITIZE)
  target_compile_options(seqparity_gpu_emulated PRIVATE -O2)
endif()
target_link_libraries(seqparity_gpu_emulated PUBLIC seqparity_emulation)

add_library(seqparity_emulated_entry OBJECT ${gpu_dir}/device.cc)
seqparity_compile_options(seqparity_emulated_entry)
target_link_libraries(seqparity_emulated_entry PUBLIC seqparity_gpu_emulated)

# The linker takes from the library only what the module's own sources leave undefined.
function(seqparity_emulated_module target folder)
  add_library(${target} MODULE ${ARGN})
  seqparity_gpu_module(${target} emulated ${folder})
  target_link_libraries(${target} PRIVATE seqparity_emulated_entry)
endfunction()

seqparity_emulated_module(seqparity_emulated_module ${module_dir})

# A module in mutants/NAME/ for ci/emulated, with one piece of `file` replaced. `source` is or includes it.
function(seqparity_gpu_mutant name source file before after)
  file(READ ${gpu_dir}/${file} contents)
  string(REPLACE "${before}" "${after}" mutated "${contents}")
  if(mutated STREQUAL contents)
    message(FATAL_ERROR "The mutant ${name} needs \"${before}\" in optimized/gpu/${file}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${gpu_dir}/${file})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/mutants/${name})
  file(CONFIGURE OUTPUT ${folder}/optimized/gpu/${file} CONTENT "@mutated@" @ONLY)
  file(CONFIGURE OUTPUT ${folder}/mutant.cc CONTENT "#include \"optimized/gpu/${source}\"\n")
  seqparity_emulated_module(seqparity_mutant_${name} ${folder} ${folder}/mutant.cc)
  target_include_directories(seqparity_mutant_${name} BEFORE PRIVATE ${folder})
  target_compile_options(seqparity_mutant_${name} PRIVATE
    -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

seqparity_gpu_mutant(barrier gru.cu resident.cuh "__syncthreads();  // Every column" "// Every column")
seqparity_gpu_mutant(index sums.cu sums.cu "first_k + k < end_k" "first_k + k <= end_k")

set(bench_dir ${PROJECT_SOURCE_DIR}/bench/gpu)
seqparity_test(gpu_emulated
  SOURCES emulated_test.cc padded_test.cc results_test.cc ${bench_dir}/ours.cc ${bench_dir}/padded.cc
  USES seqparity_emulated_entry seqparity::cpu seqparity::hash_cases)
target_compile_definitions(test_gpu_emulated PRIVATE SEQPARITY_MODULE_DIR="${module_dir}")
add_dependencies(test_gpu_emulated seqparity_emulated_module)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(suite bundle fault)
  add_test(NAME gpu_${suite} COMMAND Python3::Interpreter -B -m unittest ${suite}_test
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
set_tests_properties(gpu_fault PROPERTIES ENVIRONMENT "SEQPARITY=$<TARGET_FILE:seqparity>")

if(TARGET seqparity_gpu_module)
  target_compile_definitions(test_gpu_emulated PRIVATE SEQPARITY_HAS_CUDA)
  add_dependencies(test_gpu_emulated seqparity_gpu_module)

  # For ci/gpu-bundle. It fails without a device, so ctest does not run it.
  add_executable(gpu_tests results_test.cc ${gpu_dir}/device.cc)
  seqparity_compile_options(gpu_tests)
  target_compile_options(gpu_tests PRIVATE -O0)
  target_link_libraries(gpu_tests PRIVATE seqparity::gpu seqparity::gpu_backends CUDA::cudart_static
                        seqparity::cpu seqparity::hash_cases GTest::gmock GTest::gtest_main)
endif()
