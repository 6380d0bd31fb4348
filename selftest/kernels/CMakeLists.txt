if(NOT SEQPARITY_SELFTEST)
  seqparity_library(selftest_kernels SOURCES left_out.cc USES seqparity::core)
  return()
endif()

set(engine attention/chunk_form.cc attention/engine.cc engine/engine.cc engine/sums.cc pass.cc)
set(lists
  catalog.cc cell_faults.cc correct.cc formula_faults.cc gradient_faults.cc layout_faults.cc memory_faults.cc numeric_faults.cc
  other_faults.cc raw_access.cc schedule_faults.cc shortcut_faults.cc wiring_faults.cc kernels.cc
  attention_kernels.cc)
seqparity_library(selftest_engine SOURCES ${engine} USES seqparity::core PRIVATE_USES seqparity::reference)
seqparity_library(selftest_kernels LEVEL 1 SOURCES ${lists} USES seqparity::selftest_engine)
