seqparity_test(selftest_kernels SOURCES attention_test.cc kernels_test.cc USES seqparity::selftest_kernels seqparity::reference)
