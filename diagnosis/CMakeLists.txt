seqparity_library(diagnosis LEVEL 1
  SOURCES
    diagnosis.cc edits.cc equation_text.cc failure.cc reruns.cc sample.cc search.cc
    circumstances.cc conventions.cc gradients.cc location.cc patterns.cc precision.cc routing.cc state_in_place.cc
    axes.cc lengths.cc wiring.cc
  USES seqparity::fuzz seqparity::oracle
  PRIVATE_USES seqparity::reference)
set_target_properties(seqparity_diagnosis PROPERTIES UNITY_BUILD_BATCH_SIZE 9)
