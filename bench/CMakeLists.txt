# The contenders of compare.py.
function(seqparity_worker name)
  add_executable(${name} ${name}.cc)
  seqparity_compile_options(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

seqparity_worker(backend_worker seqparity::cpu seqparity::openblas)
seqparity_worker(limits_worker seqparity::cpu_layers hwy::hwy)

set(SEQPARITY_ONEDNN "" CACHE PATH "The prefix of oneDNN 3, for the benchmark")
if(SEQPARITY_ONEDNN)
  find_library(dnnl_library dnnl PATHS ${SEQPARITY_ONEDNN}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
  seqparity_worker(onednn_worker ${dnnl_library})
  target_include_directories(onednn_worker SYSTEM PRIVATE ${SEQPARITY_ONEDNN}/include)
  # It may need a newer C++ library than the linker sees; at run time it finds that of its own prefix.
  target_link_options(onednn_worker PRIVATE -Wl,--allow-shlib-undefined)
endif()

find_package(Eigen3 3.4 NO_MODULE)
if(Eigen3_FOUND)
  # Built as its users would: for this processor, with fused multiply-adds.
  add_library(eigen_cell STATIC eigen_cell.cc)
  target_compile_features(eigen_cell PRIVATE cxx_std_20)
  target_compile_options(eigen_cell PRIVATE -march=native -ffp-contract=fast)
  target_include_directories(eigen_cell PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(eigen_cell PRIVATE Eigen3::Eigen)
  add_executable(stream_bench stream.cc)
  seqparity_compile_options(stream_bench)
  target_link_libraries(stream_bench PRIVATE eigen_cell seqparity::cpu)
endif()

add_executable(judge_cost judge_cost.cc)
seqparity_compile_options(judge_cost)
target_link_libraries(judge_cost PRIVATE seqparity::fuzz seqparity::oracle seqparity::cpu seqparity::openblas)

add_executable(diagnosis_cost diagnosis_cost.cc)
seqparity_compile_options(diagnosis_cost)
target_link_libraries(diagnosis_cost PRIVATE seqparity::diagnosis seqparity::reference)

if(SEQPARITY_SELFTEST)
  add_executable(attention_tolerances attention_tolerances.cc)
  seqparity_compile_options(attention_tolerances)
  target_link_libraries(attention_tolerances PRIVATE seqparity::selftest_kernels)
endif()

# For attention.py.
add_library(attention_call MODULE attention_call.cc)
seqparity_compile_options(attention_call)
target_link_libraries(attention_call PRIVATE seqparity::cpu)
