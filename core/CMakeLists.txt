# layers/ and cases/ add their sources to this library: every backend validates by the former and declares itself
# in terms of the latter.
seqparity_library(core LEVEL 2
  SOURCES gated_recurrent_layer.cc sequence_to_batch.cc shape.cc text.cc
  PUBLIC_HEADERS
    activation.h error.h layers.h options.h saved.h sequence_to_batch.h view.h
    gated_recurrent.h gru.h linear_attention.h lstm.h lstm_step.h outer_product.h rnn.h seq_concat.h)
target_compile_definitions(seqparity_core PUBLIC $<BUILD_INTERFACE:SEQPARITY_VERSION="${PROJECT_VERSION}">)
