seqparity_library(selftest LEVEL 1 SOURCES selftest.cc USES seqparity::harness PRIVATE_USES seqparity::selftest_kernels)
