seqparity_library(oracle
  SOURCES
    sensitivity/array_sites.cc sensitivity/batch_sum.cc sensitivity/linearisation.cc sensitivity/roundings.cc
    sensitivity/sensitivity.cc sensitivity/sites.cc sensitivity/slices.cc
    comparison.cc judge.cc resolution.cc
    activation.cc anchors.cc batch_sums.cc bounds.cc derivation.cc plan.cc product.cc quantisation.cc rules.cc step.cc
    contract.cc network_bounds.cc end_to_end.cc finer_truth.cc truth.cc
  USES seqparity::core
  PRIVATE_USES seqparity::reference Boost::headers PkgConfig::openblas)
# One unit for each bound, so that its per-element functions are inlined, and one in which Boost is read.
set_target_properties(seqparity_oracle PROPERTIES UNITY_BUILD_BATCH_SIZE 10)
# These change no value. They let the per-element functions be inlined, and their branches be flattened.
target_compile_options(seqparity_oracle PRIVATE -fno-semantic-interposition -fno-math-errno -fno-trapping-math)
