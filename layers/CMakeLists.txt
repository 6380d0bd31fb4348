target_sources(seqparity_core PRIVATE
  all.cc attributes.cc backward.cc contraction.cc equations.cc graph.cc layer.cc network.cc validate.cc typed/entry.cc
  gated_recurrent.cc gru.cc linear_attention.cc lstm.cc lstm_step.cc outer_product.cc rnn.cc seq_concat.cc)
