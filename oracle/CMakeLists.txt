seqparity_library(oracle
  SOURCES
    activation.cc contract.cc derivation.cc end_to_end.cc finer_truth.cc judge.cc product.cc projection.cc
    recurrence.cc resolution.cc rules.cc truth.cc
    gru.cc lstm.cc lstm_step.cc outer_product.cc seq_concat.cc
  USES seqparity::core
  PRIVATE_USES seqparity::reference Boost::headers PkgConfig::openblas)
# These change no value. They let the per-element functions be inlined, and their branches be flattened.
target_compile_options(seqparity_oracle PRIVATE -fno-semantic-interposition -fno-math-errno -fno-trapping-math)
