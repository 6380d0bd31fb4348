seqparity_test(oracle
  SOURCES bound_test.cc golden_test.cc hidden_state_test.cc network_test.cc radii_test.cc truth_test.cc
  USES seqparity::fuzz seqparity::golden seqparity::openblas seqparity::reference)

# Apart from the tests, because it needs optimising.
add_library(simulated_kernel STATIC rules/cell_activation.cc rules/computation.cc rules/kernel.cc rules/layers.cc)
seqparity_compile_options(simulated_kernel)
target_compile_options(simulated_kernel PRIVATE -O1)
target_link_libraries(simulated_kernel PUBLIC seqparity::oracle PRIVATE Boost::headers)

seqparity_test(rules
  SOURCES
    rules/activation_test.cc rules/arithmetic_test.cc rules/cell_activation_test.cc rules/layer_test.cc
    rules/stated_test.cc
  USES simulated_kernel)
