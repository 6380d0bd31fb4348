seqparity_library(oracle
  SOURCES
    activation.cc anchors.cc batch_sums.cc bounds.cc contract.cc derivation.cc judge.cc plan.cc product.cc
    quantisation.cc
    resolution.cc rules.cc step.cc comparison.cc network_bounds.cc
    end_to_end.cc finer_truth.cc truth.cc
    sensitivity/array_sites.cc sensitivity/batch_sum.cc sensitivity/linearisation.cc sensitivity/roundings.cc
    sensitivity/sensitivity.cc sensitivity/sites.cc sensitivity/slices.cc
  USES seqparity::core
  PRIVATE_USES seqparity::reference Boost::headers PkgConfig::openblas)
# The high-precision types take long to compile, and in one unit Boost is read once.
set_target_properties(seqparity_oracle PROPERTIES UNITY_BUILD_BATCH_SIZE 9)
# These change no value. They let the per-element functions be inlined, and their branches be flattened.
target_compile_options(seqparity_oracle PRIVATE -fno-semantic-interposition -fno-math-errno -fno-trapping-math)
