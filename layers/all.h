#pragma once

#include "layers/layer.h"

namespace seqparity {

const Layer& gru_layer();
const Layer& gated_recurrent_layer();
const Layer& lstm_layer();
const Layer& lstm_step_layer();
const Layer& seq_concat_layer();
const Layer& outer_product_layer();
const Layer& rnn_layer();
const Layer& linear_attention_layer();

}  // namespace seqparity
