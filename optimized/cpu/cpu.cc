#include "optimized/cpu/cpu.h"

#include "cases/network_pass.h"
#include "core/text.h"
#include "optimized/cpu/backends.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/tile_engine.h"

namespace seqparity::cpu {

using namespace optimized;

namespace {

/// Those that `openblas` has too, and linear_attention, which multiplies no matrices.
template <class T>
Kernels<T> all_kernels_on(const Engine<T>& engine) {
  Kernels<T> table = kernels_on(engine);
  table.linear_attention = linear_attention_kernel<T>();
  table.extras.insert(table.extras.end(), {"scale", "epsilon"});
  return table;
}

}  // namespace

template <class T>
const Kernels<T>& kernels() {
  static const TileEngine<T> engine;
  static const Kernels<T> table = all_kernels_on(engine);
  return table;
}

/// An engine that looks weights up instead of packing them.
template <class T>
class PackedWeights<T>::Contents final : public TileEngine<T> {
 public:
  /// `weight` must be `rows` x `blocks * width`.
  void keep(std::string_view name, Matrix<const T> weight, Index rows, Index blocks, Index width) {
    if (weight.data() == nullptr || weight.rows() < 1 || weight.columns() < 1) {
      throw Error(text("PackedWeights: ", name, " is missing or empty"));
    }
    if (weight.rows() != rows || weight.columns() != blocks * width) {
      throw Error(text("PackedWeights: ", name, " is ", weight.rows(), " x ", weight.columns(),
                       ", but a width of ", width, " needs ", rows, " x ", blocks * width));
    }
    for (const Factor<T>& factor : {forward_factor(weight), backward_factor(weight, width)}) {
      T* memory = memory_.emplace_back().template reserve<T>(this->packed_size(factor));
      factors_.push_back(this->packed_into(factor, memory, 1));
    }
  }

  void keep_input_weight(Matrix<const T> weight, Index blocks, Index width) {
    if (weight) keep("input_weight", weight, weight.rows(), blocks, width);
  }

  Factor<T> prepare(Factor<T> wanted, Workspace& /*workspace*/, int /*threads*/) const override {
    for (const Factor<T>& factor : factors_) {
      if (factor.weight.data() == wanted.weight.data() && factor.transposed == wanted.transposed &&
          factor.depth() == wanted.depth() && factor.columns() == wanted.columns() &&
          factor.chain == wanted.chain) {
        return factor;
      }
    }
    throw Error(text("PackedWeights: the layer has a ", wanted.weight.rows(), " x ", wanted.weight.columns(),
                     " weight that is not one of the matrices that were packed"));
  }

  void multiply(const Product<T>& product) const override { routines_.multiply(product); }

  const Kernels<T> table = all_kernels_on(*this);

 private:
  const Routines<T>& routines_ = routines<T>();  ///< The layout of the panels is theirs.
  std::vector<Block> memory_;
  std::vector<Factor<T>> factors_;
};

template <class T>
PackedWeights<T>::PackedWeights(const Gru<T>& layer) : contents_(std::make_unique<Contents>()) {
  const Index width = layer.state_weight.rows();
  contents_->keep("state_weight", layer.state_weight, width, 1, width);
  contents_->keep("gate_weight", layer.gate_weight, width, 2, width);
  contents_->keep_input_weight(layer.input_weight, 3, width);
}

template <class T>
PackedWeights<T>::PackedWeights(const Lstm<T>& layer) : contents_(std::make_unique<Contents>()) {
  const Matrix<const T>& projection = layer.projection_weight;
  const Index width = projection ? projection.rows() : layer.weight.rows();
  const Index hidden_width = projection ? projection.columns() : width;
  if (projection) contents_->keep("projection_weight", projection, width, 1, hidden_width);
  contents_->keep("weight", layer.weight, hidden_width, 4, width);
  contents_->keep_input_weight(layer.input_weight, 4, width);
}

template <class T>
PackedWeights<T>::PackedWeights(const Rnn<T>& layer) : contents_(std::make_unique<Contents>()) {
  const Index width = layer.weight.rows();
  contents_->keep("weight", layer.weight, width, 1, width);
  contents_->keep_input_weight(layer.input_weight, 1, width);
}

template <class T>
PackedWeights<T>::PackedWeights(PackedWeights&&) noexcept = default;
template <class T>
PackedWeights<T>& PackedWeights<T>::operator=(PackedWeights&&) noexcept = default;
template <class T>
PackedWeights<T>::~PackedWeights() = default;

template <class T>
const Kernels<T>& PackedWeights<T>::kernels() const {
  if (!contents_) throw Error("PackedWeights: this object was moved from");
  return contents_->table;
}

template const Kernels<float>& kernels();
template const Kernels<double>& kernels();
template class PackedWeights<float>;
template class PackedWeights<double>;

Backend backend() {
  Backend result = make_backend("cpu", kernels<float>(), kernels<double>());
  result.claims = all_claims();
  result.code_path = current_target().name;
  add_networks(result);
  return result;
}

}  // namespace seqparity::cpu
