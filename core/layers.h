#pragma once

#include "error.h"
#include "gated_recurrent.h"
#include "gru.h"
#include "linear_attention.h"
#include "lstm.h"
#include "lstm_step.h"
#include "options.h"
#include "outer_product.h"
#include "rnn.h"
#include "saved.h"
#include "seq_concat.h"

namespace seqparity {

/// Overwrites the outputs of `layer`, which is any of the layer structs over float or double. With
/// `saved` null this is an inference call. Throws Error, before writing anything, on a bad shape, bad
/// offsets, a bad attribute, an output that overlaps another tensor, or a layer, tensor or activation that
/// these kernels lack. Several threads may call at once.
template <class LayerArguments>
void forward(const Kernels<typename LayerArguments::Scalar>& kernels, const LayerArguments& layer,
             Saved* saved = nullptr, const Options& options = {});

/// `layer` is the struct that forward was given, with its inputs and outputs as forward left them.
template <class LayerArguments>
void backward(const Kernels<typename LayerArguments::Scalar>& kernels, const LayerArguments& layer,
              const Saved& saved, const typename LayerArguments::Gradients& gradients,
              const Options& options = {});

}  // namespace seqparity
