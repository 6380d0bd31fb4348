#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "core/layers.h"
#include "core/saved_access.h"

namespace seqparity {

/// One layer's two functions. Their arguments are already validated. `forward` gets a null Saved for
/// inference. `backward` gets the struct that forward had, and may read its outputs but writes none.
template <class Arguments>
struct Kernel {
  std::function<void(const Arguments&, Saved*, const Options&)> forward;
  std::function<void(const Arguments&, const Saved&, const typename Arguments::Gradients&, const Options&)>
      backward;
};

/// The table that a backend fills. gated_recurrent has no entry because it runs on `gru`. An entry left
/// empty is a layer that the backend lacks.
template <class T>
struct Kernels {
  Kernel<Gru<T>> gru;
  Kernel<Lstm<T>> lstm;
  Kernel<LstmStep<T>> lstm_step;
  Kernel<SeqConcat<T>> seq_concat;
  Kernel<OuterProduct<T>> outer_product;
  Kernel<Rnn<T>> rnn;
  Kernel<LinearAttention<T>> linear_attention;
  /// Sets every element. A backend whose tensors are not in host memory replaces it.
  std::function<void(Matrix<T>, const T&)> fill = [](Matrix<T> matrix, const T& value) {
    std::fill_n(matrix.data(), matrix.size(), value);
  };
  /// The extra inputs, attributes and values that it has, such as "projection_weight", "scale" and
  /// "hard_sigmoid". An activation comes with its alpha and beta. A call with any other is refused.
  std::vector<std::string> extras;
};

template <class Arguments, class T = typename Arguments::Scalar>
const Kernel<Arguments>& entry_for(const Kernels<T>& kernels) {
  return std::get<const Kernel<Arguments>&>(std::tie(kernels.gru, kernels.lstm, kernels.lstm_step,
                                                     kernels.seq_concat, kernels.outer_product, kernels.rnn,
                                                     kernels.linear_attention));
}

template <class Arguments, class T>
bool has_layer(const Kernels<T>& kernels) {
  using Entry = std::conditional_t<std::is_same_v<Arguments, GatedRecurrent<T>>, Gru<T>, Arguments>;
  return static_cast<bool>(entry_for<Entry>(kernels).forward);
}

/// forward() and backward() without validation, for any scalar type.
template <class Arguments, class T>
void run_forward(const Kernels<T>& kernels, const Arguments& layer, Saved* saved, const Options& options) {
  entry_for<Arguments>(kernels).forward(layer, saved, options);
}

template <class Arguments, class T>
void run_backward(const Kernels<T>& kernels, const Arguments& layer, const Saved& saved,
                  const typename Arguments::Gradients& gradients, const Options& options) {
  entry_for<Arguments>(kernels).backward(layer, saved, gradients, options);
}

}  // namespace seqparity
