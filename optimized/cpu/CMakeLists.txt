# What the two backends share: everything but the matrix products' engine. It has no public header, but static
# libraries need it at link time, so it is installed with them.
seqparity_library(cpu_layers
  SOURCES
    gru.cc linear_attention.cc lstm.cc lstm_step.cc outer_product.cc rnn.cc seq_concat.cc
    recurrence.cc timetable.cc threads.cc workspace.cc
    simd/avx2.cc simd/avx512.cc simd/neon.cc simd/portable.cc simd/targets.cc
  USES seqparity::core
  PRIVATE_USES hwy::hwy Threads::Threads)
# Each of these sets its own instruction set.
set_source_files_properties(simd/avx2.cc simd/avx512.cc simd/neon.cc simd/portable.cc simd/targets.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# In a unity build, GCC takes the sources for headers.
target_compile_options(seqparity_cpu_layers PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(SEQPARITY_SANITIZE MATCHES "address|undefined")
  # These checks keep every inlined vector in memory, and then each file takes five minutes to compile. Accesses
  # to tensors and workspace are still checked.
  set_source_files_properties(simd/avx2.cc simd/avx512.cc simd/neon.cc simd/portable.cc PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=null,alignment,object-size,pointer-overflow,vptr")
endif()
set_target_properties(seqparity_cpu_layers PROPERTIES EXPORT_NAME cpu_layers)
install(TARGETS seqparity_cpu_layers EXPORT seqparity)

seqparity_library(cpu
  SOURCES cpu.cc module_layer.cc stream.cc stream_backend.cc tile_engine.cc
  USES seqparity::core PRIVATE_USES seqparity::cpu_layers
  PUBLIC_HEADERS cpu.h stream.h)

if(openblas_FOUND)
  seqparity_library(openblas
    SOURCES openblas.cc
    USES seqparity::core PRIVATE_USES seqparity::cpu_layers PkgConfig::openblas
    PUBLIC_HEADERS openblas.h)
endif()
