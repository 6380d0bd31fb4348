seqparity_library(fuzz LEVEL 2
  SOURCES classes.cc cut.cc generate.cc layouts.cc matrix_state.cc plan.cc restack.cc shrink.cc size_sweep.cc
    values.cc within_limits.cc
  USES seqparity::formats)
