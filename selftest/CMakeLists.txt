seqparity_library(selftest LEVEL 0 SOURCES selftest.cc USES seqparity::harness PRIVATE_USES seqparity::selftest_kernels)
