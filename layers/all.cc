#include "layers/all.h"

namespace seqparity {

const std::vector<const Layer*>& all_layers() {
  static const std::vector<const Layer*> layers = {
      &gru_layer(),        &gated_recurrent_layer(), &lstm_layer(), &lstm_step_layer(),
      &seq_concat_layer(), &outer_product_layer(),   &rnn_layer(),  &linear_attention_layer(),
  };
  return layers;
}

}  // namespace seqparity
