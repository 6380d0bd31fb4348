seqparity_library(reference SOURCES interpreter.cc reference.cc USES seqparity::core PUBLIC_HEADERS reference.h)
