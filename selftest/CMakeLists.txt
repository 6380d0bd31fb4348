seqparity_library(selftest SOURCES selftest.cc USES seqparity::harness PRIVATE_USES seqparity::selftest_kernels)
