seqparity_library(diagnosis
  SOURCES conventions.cc diagnosis.cc gradients.cc patterns.cc precision.cc routing.cc
  USES seqparity::fuzz seqparity::oracle)
