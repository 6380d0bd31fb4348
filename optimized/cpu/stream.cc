#include "optimized/cpu/stream.h"

#include <functional>
#include <variant>

#include "core/kernels.h"
#include "core/text.h"
#include "optimized/cpu/cpu.h"
#include "optimized/cpu/parameters.h"
#include "optimized/cpu/tile_engine.h"

namespace seqparity::cpu {

using namespace optimized;

namespace {

/// The most steps whose input is projected at once.
constexpr Index kStreamBlock = 64;

[[noreturn]] [[gnu::cold]] void refuse_size(std::string_view what, Index expected, Index found) {
  throw Error(text("Stream: ", what, " must be ", expected, ", but is ", found));
}

void require_size(std::string_view what, Index expected, Index found) {
  if (found != expected) refuse_size(what, expected, found);
}

/// Has forward() validate the parameters of a layer, on one sequence without rows.
template <class Layer, class T = typename Layer::Scalar>
void validate_parameters(Layer layer, Index gate_columns, Index hidden_columns) {
  if (layer.reverse) throw Error("Stream: reverse must be false, since a stream's last step is not known");
  const std::array<Index, 2> offsets = {0, 0};
  layer.offsets = offsets;
  layer.input = {nullptr, 0, layer.input_weight ? layer.input_weight.rows() : gate_columns};
  layer.hidden = {nullptr, 0, hidden_columns};
  layer.final_hidden = {};
  if constexpr (std::is_same_v<Layer, Gru<T>>)
    layer.batch_gate = layer.batch_reset_hidden_prev = layer.batch_hidden = {};
  if constexpr (std::is_same_v<Layer, Lstm<T>>) layer.cell = layer.final_cell = {};
  const auto nothing = [](const auto&...) {};
  forward(Kernels<T>{.gru = {nothing}, .lstm = {nothing}, .rnn = {nothing}, .extras = kernels<T>().extras},
          layer);
}

}  // namespace

/// Each gate's block of columns is padded to whole vectors, so that no step has a remainder.
template <class T>
class Stream<T>::Layer {
 public:
  explicit Layer(const Gru<T>& layer) {
    const Index width = layer.state_weight.rows();
    validate_parameters(layer, 3 * width, width);
    set_up(layer, 3, width, width);
    const bool linear = layer.linear_before_reset;
    weight_ = linear ? packed({layer.gate_weight, layer.state_weight}) : packed({layer.gate_weight});
    if (!linear) second_weight_ = packed({layer.state_weight});
    const Grid<T> state_sums = {sums_ + 2 * step_.width};
    cell_ = GruStep<T>{.form = &form_.template emplace<0>(form_of(layer)),
                       .state_bias = padded(layer.state_bias, 1),
                       .gate_sums = {sums_},
                       .state_sums = state_sums,
                       .previous = {hidden_},
                       .reset = {between_},
                       .next = {hidden_},
                       .hidden = {hidden_}};
  }

  explicit Layer(const Lstm<T>& layer) {
    const Matrix<const T>& projection = layer.projection_weight;
    const Index width = projection ? projection.rows() : layer.weight.rows();
    const Index hidden_width = projection ? projection.columns() : width;
    validate_parameters(layer, 4 * width, hidden_width);
    set_up(layer, 4, width, hidden_width);
    weight_ = packed({layer.weight});
    if (projection) second_weight_ = packed_as_it_is(projection);
    cell_ = LstmSequenceStep<T>{.form = &form_.template emplace<1>(form_of(layer)),
                                .peephole = padded(layer.peephole, 3),
                                .sums = {sums_},
                                .cell = {add_state(layer.c0, width)},
                                .next = {projection ? between_ : hidden_}};
  }

  explicit Layer(const Rnn<T>& layer) {
    const Index width = layer.weight.rows();
    validate_parameters(layer, width, width);
    set_up(layer, 1, width, width);
    weight_ = packed({layer.weight});
    cell_ = RnnStep<T>{.activation = form_of(layer), .sums = {sums_}, .next = {hidden_}, .hidden = {hidden_}};
  }

  struct State {
    std::span<T> now;
    std::vector<T> initial;
  };

  Index input_width() const { return input_width_; }
  const std::vector<State>& states() const { return states_; }
  std::span<const T> hidden() const { return states_.front().now; }
  /// For the hidden rows of a block, on their way to the layer above.
  Grid<T> block_output() const { return block_output_; }

  void step(const T* input) {
    // Every other step goes through all the weights backwards, and so starts with those that are cached.
    odd_ = !odd_;
    if (odd_) multiply(hidden_, weight_, sums_);
    if (input_weight_.packed != nullptr) {
      multiply(input, input_weight_, projected_.data);
    } else {
      spread(input, gates_, projected_.data);
    }
    if (!odd_) multiply(hidden_, weight_, sums_);
    finish_step(projected_.data);
  }

  /// At most kStreamBlock of them.
  void steps(Grid<const T> input, Index count, Grid<T> output) {
    if (input_weight_.packed != nullptr) {
      simd_.multiply({input, count, &input_weight_, {0, input_weight_.columns()}, projected_});
    } else {
      for (Index i = 0; i < count; ++i) spread(input.row(i), gates_, projected_.row(i));
    }
    for (Index i = 0; i < count; ++i) {
      odd_ = !odd_;
      multiply(hidden_, weight_, sums_);
      finish_step(projected_.row(i));
      simd_.put(hidden_, std::ssize(hidden()), output.row(i), false);
    }
  }

 private:
  template <class Arguments>
  void set_up(const Arguments& layer, Index gates, Index width, Index hidden_width) {
    gates_ = gates;
    width_ = width;
    step_ = {.rows = &kOnlyRow, .slots = 1, .width = round_up(width, simd_.lanes)};
    step_.columns = {0, step_.width};
    input_width_ = layer.input_weight ? layer.input_weight.rows() : gates * width;
    if (layer.input_weight) input_weight_ = packed({layer.input_weight});
    bias_ = padded(layer.bias, gates);
    hidden_ = add_state(layer.h0, hidden_width);
    sums_ = zeros(gates * step_.width);
    between_ = zeros(width);
    projected_ = block_rows(gates * step_.width);
    block_output_ = block_rows(hidden_width);
  }

  /// Whole cache lines. Writing them now leaves no page to be faulted in by a step.
  T* zeros(Index size) {
    size = round_up(size, kLine<T>);
    T* values = memory_.emplace_back().template reserve<T>(size);
    std::fill_n(values, size, T(0));
    return values;
  }

  Grid<T> block_rows(Index columns) {
    return {zeros(kStreamBlock * scratch_stride<T>(columns)), scratch_stride<T>(columns)};
  }

  T* add_state(Matrix<const T> initial, Index size) {
    State& state = states_.emplace_back(State{std::span(zeros(size), size), std::vector<T>(size)});
    if (initial) std::copy_n(initial.data(), size, state.initial.begin());
    std::ranges::copy(state.initial, state.now.begin());
    return state.now.data();
  }

  void spread(const T* from, Index blocks, T* to) const {
    for (Index block = 0; block < blocks; ++block)
      simd_.put(from + block * width_, width_, to + block * step_.width, false);
  }

  const T* padded(Vector<const T> vector, Index blocks) {
    T* values = zeros(blocks * step_.width);
    if (vector) spread(vector.data(), blocks, values);
    return values;
  }

  /// The factor keeps only the weight's shape.
  Factor<T> packed_as_it_is(Matrix<const T> weight) {
    Factor<T> factor = forward_factor(weight);
    factor = TileEngine<T>::packed_into(factor, zeros(TileEngine<T>::packed_size(factor)), 1);
    factor.weight = {nullptr, weight.rows(), weight.columns()};
    return factor;
  }

  /// The matrices side by side, and padded.
  Factor<T> packed(std::initializer_list<Matrix<const T>> parts) {
    const Index rows = parts.begin()->rows();
    Index blocks = 0;
    for (const Matrix<const T>& part : parts) blocks += part.columns() / width_;
    std::vector<T> joined(rows * blocks * step_.width);
    T* to = joined.data();
    for (Index row = 0; row < rows; ++row) {
      for (const Matrix<const T>& part : parts) {
        spread(part.row(row), part.columns() / width_, to);
        to += part.columns() / width_ * step_.width;
      }
    }
    return packed_as_it_is({joined.data(), rows, blocks * step_.width});
  }

  void multiply(const T* left, const Factor<T>& right, T* out) const {
    simd_.multiply_row(left, right, {0, right.columns()}, out, odd_);
  }

  /// All that follows the product of the hidden row.
  void finish_step(const T* projected) {
    const StepInput<T> input = {.values = {projected}, .bias = bias_};
    const bool has_second = second_weight_.packed != nullptr;
    if (auto* lstm = std::get_if<LstmSequenceStep<T>>(&cell_)) {
      lstm->input = input;
      simd_.lstm(step_, *lstm);
      if (has_second) multiply(between_, second_weight_, hidden_);
    } else if (auto* gru = std::get_if<GruStep<T>>(&cell_)) {
      gru->input = input;
      simd_.gru_gates(step_, *gru);
      if (has_second) multiply(between_, second_weight_, sums_ + 2 * step_.width);
      simd_.gru_output(step_, *gru);
    } else if (auto* rnn = std::get_if<RnnStep<T>>(&cell_)) {
      rnn->input = input;
      simd_.rnn(step_, *rnn);
    }
  }

  static constexpr Index kOnlyRow = 0;

  const Routines<T>& simd_ = routines<T>();
  std::vector<Block> memory_;
  std::vector<State> states_;
  Index input_width_ = 0, gates_ = 0, width_ = 0;
  Step step_;
  bool odd_ = false;
  Factor<T> input_weight_;
  Factor<T> weight_;         ///< All that multiplies the previous hidden row.
  Factor<T> second_weight_;  ///< For `between_`, if the layer has a second product.
  const T* bias_ = nullptr;
  T* hidden_ = nullptr;
  T* sums_ = nullptr;
  T* between_ = nullptr;  ///< A GRU's r * h', or an LSTM's h before its projection.
  Grid<T> projected_, block_output_;
  std::variant<common::GruForm<StepActivation<T>>, common::LstmForm<StepActivation<T>>> form_;
  std::variant<GruStep<T>, LstmSequenceStep<T>, RnnStep<T>> cell_;
};

template <class T>
Stream<T>::Stream(const Gru<T>& layer) {
  layers_.push_back(std::make_unique<Layer>(layer));
}
template <class T>
Stream<T>::Stream(const Lstm<T>& layer) {
  layers_.push_back(std::make_unique<Layer>(layer));
}
template <class T>
Stream<T>::Stream(const Rnn<T>& layer) {
  layers_.push_back(std::make_unique<Layer>(layer));
}
template <class T>
Stream<T>::Stream(Stream&&) noexcept = default;
template <class T>
Stream<T>& Stream<T>::operator=(Stream&&) noexcept = default;
template <class T>
Stream<T>::~Stream() = default;

template <class T>
const typename Stream<T>::Layer& Stream<T>::top() const {
  if (layers_.empty()) throw Error("Stream: this object was moved from");
  return *layers_.back();
}

template <class T>
void Stream<T>::stack(Stream above) {
  require_size("the input width of the stream above", output_width(), above.input_width());
  layers_.reserve(layers_.size() + above.layers_.size());
  for (std::unique_ptr<Layer>& layer : above.layers_) layers_.push_back(std::move(layer));
}

template <class T>
Index Stream<T>::input_width() const {
  return (layers_.empty() ? top() : *layers_.front()).input_width();
}

template <class T>
Index Stream<T>::output_width() const {
  return std::ssize(top().hidden());
}

template <class T>
std::span<const T> Stream<T>::step(std::span<const T> input) {
  require_size("the size of a step's input", input_width(), std::ssize(input));
  for (const std::unique_ptr<Layer>& layer : layers_) {
    layer->step(input.data());
    input = layer->hidden();
  }
  return input;
}

template <class T>
void Stream<T>::steps(Matrix<const T> input, Matrix<T> output) {
  require_size("the number of columns of input", input_width(), input.columns());
  require_size("the number of columns of output", output_width(), output.columns());
  require_size("the number of rows of output", input.rows(), output.rows());
  if (input.rows() < 0) throw Error("Stream: input has a negative number of rows");
  const std::less<> is_before;
  if (is_before(input.data(), output.data() + output.size()) &&
      is_before(output.data(), input.data() + input.size()) &&
      (input.data() != output.data() || input.columns() != output.columns()))
    throw Error("Stream: output overlaps input, but must be apart from it or exactly in its place");
  for (Index first = 0; first < input.rows(); first += kStreamBlock) {
    const Index count = std::min(kStreamBlock, input.rows() - first);
    Grid<const T> from = grid_of(input.slice(first, count));
    for (const std::unique_ptr<Layer>& layer : layers_) {
      const Grid<T> to =
          layer == layers_.back() ? grid_of(output.slice(first, count)) : layer->block_output();
      layer->steps(from, count, to);
      from = to;
    }
  }
}

template <class T>
void Stream<T>::reset() {
  for (const std::unique_ptr<Layer>& layer : layers_) {
    for (const auto& state : layer->states()) std::ranges::copy(state.initial, state.now.begin());
  }
}

template <class T>
Index Stream<T>::state_size() const {
  Index size = 0;
  for (const std::unique_ptr<Layer>& layer : layers_) {
    for (const auto& state : layer->states()) size += std::ssize(state.now);
  }
  return size;
}

template <class T>
void Stream<T>::save(std::span<T> state) const {
  require_size("the size of a state", state_size(), std::ssize(state));
  auto to = state.begin();
  for (const std::unique_ptr<Layer>& layer : layers_) {
    for (const auto& each : layer->states()) to = std::ranges::copy(each.now, to).out;
  }
}

template <class T>
void Stream<T>::restore(std::span<const T> state) {
  require_size("the size of a state", state_size(), std::ssize(state));
  for (const std::unique_ptr<Layer>& layer : layers_) {
    for (const auto& each : layer->states()) {
      std::ranges::copy(state.first(each.now.size()), each.now.begin());
      state = state.subspan(each.now.size());
    }
  }
}

template class Stream<float>;
template class Stream<double>;

}  // namespace seqparity::cpu
