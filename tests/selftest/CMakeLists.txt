seqparity_test(selftest_kernels SOURCES kernels_test.cc USES seqparity::selftest_kernels seqparity::reference)
