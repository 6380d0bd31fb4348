#include "optimized/cpu/module_layer.h"

#include "optimized/cpu/layers.h"
#include "optimized/cpu/row_chunks.h"
#include "optimized/cpu/tile_engine.h"

namespace seqparity::cpu {
namespace {

using namespace optimized;

/// For each of our blocks of a weight, PyTorch's: its LSTM has i, f, g, o, and its GRU has r, u, c.
std::span<const int> pytorch_blocks(Index count) {
  static constexpr std::array kLstm = {2, 0, 1, 3};
  static constexpr std::array kGru = {1, 0, 2};
  static constexpr std::array kSingle = {0};
  if (count == 4) return kLstm;
  return count > 1 ? std::span<const int>(kGru).first(count) : kSingle;
}

/// Packs straight from PyTorch's storage, in every call, so that no change to a weight can be missed.
template <class T>
class ModuleEngine final : public TileEngine<T> {
 public:
  ModuleEngine(Index width, Index rows) : width_(width), rows_(rows) {}

  Factor<T> prepare(Factor<T> factor, Workspace& workspace, int threads) const override {
    factor.stored_blocks = pytorch_blocks(factor.weight.columns() / width_);
    // A single row reads each weight once, which takes less time than packing it.
    const Index block = factor.columns() / std::ssize(factor.stored_blocks);
    if (rows_ == 1 && !factor.transposed && block % kLine<T> == 0 && factor.depth() % kLine<T> == 0)
      return factor;
    return TileEngine<T>::prepare(factor, workspace, threads);
  }

  void multiply(const Product<T>& product) const override {
    if (product.right->packed != nullptr) return TileEngine<T>::multiply(product);
    routines<T>().multiply_stored_row(product.left.data, *product.right, product.columns, product.out.data);
  }

 private:
  Index width_, rows_;
};

/// The sequences of a batch, and where PyTorch has their rows.
class ModuleRows {
 public:
  template <class T>
  explicit ModuleRows(const ModuleLayer<T>& layer) : offsets_(layer.sequences + 1) {
    const auto live = [&](Index step) {
      return layer.batch_sizes ? layer.batch_sizes[step] : layer.sequences;
    };
    for (Index s = 0, length = layer.steps; s < layer.sequences; ++s) {
      while (live(length - 1) <= s) --length;
      offsets_[s + 1] = offsets_[s] + length;
    }
    if (layer.batch_first || layer.sequences == 1) return;
    places_.resize(count());
    for (Index step = 0, place = 0; step < layer.steps; ++step) {
      for (Index s = 0; s < live(step); ++s) places_[offsets_[s] + step] = place++;
    }
  }

  Offsets offsets() const { return offsets_; }
  Index count() const { return offsets_.back(); }
  const Index* places() const { return places_.empty() ? nullptr : places_.data(); }

 private:
  std::vector<Index> offsets_, places_;
};

/// One direction of a layer, as our structs.
template <class T>
class ModuleDirection {
 public:
  ModuleDirection(const ModuleLayer<T>& layer, const ModuleRows& rows, Index side)
      : layer_(layer),
        own_(layer.parameters[side]),
        rows_(rows),
        side_(side),
        engine_(layer.width, rows.count()) {}

  void forward() {
    if (own_.bias_ih != nullptr) join_biases();
    const auto run = [&](const auto& cell) { forward_pass(execution(), cell, kept(cell)); };
    layer_.gates == 3 ? run(gru()) : run(lstm());
  }

  void backward(const ModuleGradients<T>& all) {
    const ModuleParameters<T>& wanted = all.parameters[side_];
    const Index width = layer_.width, hidden = layer_.hidden_width, gates = layer_.gates;
    const bool has_bias = wanted.bias_ih != nullptr || wanted.bias_hh != nullptr;
    bias_.resize(has_bias ? 4 * width : 0);
    const auto run = [&](const auto& cell, auto grad) {
      grad.hidden = half(all.output);
      grad.final_hidden = state(all.h_n, hidden);
      grad.h0 = zeroed(state(all.h0, hidden));
      if (all.input != nullptr) grad.input = {all.input, rows_.count(), layer_.input_width};
      grad.input_weight = sum_for(wanted.weight_ih, cell.input_weight);
      if (has_bias) grad.bias = {bias_.data(), gates * width};
      // For the input, whose gradient is the sum of both directions'. All else starts from zero.
      grad.accumulate = side_ == 1;
      backward_pass<T>(execution(), cell, kept(cell), grad);
    };
    if (gates == 3) {
      const Gru<T> cell = gru();
      T* last_block = wanted.weight_hh ? wanted.weight_hh + 2 * width * width : nullptr;
      run(cell, GruGradients<T>{.gate_weight = sum_for(wanted.weight_hh, cell.gate_weight),
                                .state_weight = sum_for(last_block, cell.state_weight),
                                .state_bias = has_bias ? Vector<T>(&bias_[3 * width], width) : Vector<T>()});
    } else {
      const Lstm<T> cell = lstm();
      run(cell, LstmGradients<T>{.final_cell = state(all.c_n, width),
                                 .weight = sum_for(wanted.weight_hh, cell.weight),
                                 .c0 = zeroed(state(all.c0, width)),
                                 .projection_weight = sum_for(wanted.weight_hr, cell.projection_weight)});
    }
    for (const Sum& sum : sums_) store_sum(sum);
    for (Index block = 0; block < gates && has_bias; ++block) {
      const Index theirs = pytorch_blocks(gates)[block] * width;
      const Index of_hh = is_inside_reset(block) ? 3 : block;
      if (wanted.bias_ih) std::copy_n(&bias_[block * width], width, wanted.bias_ih + theirs);
      if (wanted.bias_hh) std::copy_n(&bias_[of_hh * width], width, wanted.bias_hh + theirs);
    }
  }

 private:
  /// A weight's gradient in our form, and where PyTorch wants it.
  struct Sum {
    Matrix<T> ours;
    T* theirs;
  };

  Execution<T> execution() const {
    return {engine_, layer_.threads, {rows_.places(), layer_.directions * layer_.hidden_width}};
  }

  /// The GRU's last block of bias_hh is not added to that of bias_ih.
  bool is_inside_reset(Index block) const { return layer_.gates == 3 && block == 2; }

  void join_biases() {
    const Index width = layer_.width;
    bias_.resize(layer_.gates * width);
    for (Index block = 0; block < layer_.gates; ++block) {
      const Index theirs = pytorch_blocks(layer_.gates)[block] * width;
      std::copy_n(own_.bias_ih + theirs, width, &bias_[block * width]);
      if (!is_inside_reset(block))
        routines<T>().put(own_.bias_hh + theirs, width, &bias_[block * width], true);
    }
  }

  template <class V>
  Matrix<V> state(V* all, Index columns) const {
    return all ? Matrix<V>(all + side_ * layer_.sequences * columns, layer_.sequences, columns) : Matrix<V>();
  }

  /// This direction's columns of the output, whose rows lie as RowLayout says.
  template <class V>
  Matrix<V> half(V* all) const {
    return all ? Matrix<V>(all + side_ * layer_.hidden_width, rows_.count(), layer_.hidden_width)
               : Matrix<V>();
  }

  template <class Cell>
  T* kept(const Cell& cell) const {
    return layer_.kept ? layer_.kept + side_ * kept_size(cell) : nullptr;
  }

  template <class Cell>
  Cell with_common_fields(Cell cell) const {
    cell.offsets = rows_.offsets();
    cell.input = {layer_.input, rows_.count(), layer_.input_width};
    cell.input_weight = {own_.weight_ih, layer_.input_width, layer_.gates * layer_.width};
    if (!bias_.empty()) cell.bias = {bias_.data(), layer_.gates * layer_.width};
    cell.h0 = state(layer_.h0, layer_.hidden_width);
    cell.reverse = side_ == 1;
    cell.hidden = half(layer_.output);
    cell.final_hidden = state(layer_.h_n, layer_.hidden_width);
    return cell;
  }

  Gru<T> gru() const {
    const Index width = layer_.width;
    Gru<T> cell = {.origin_mode = true, .linear_before_reset = true};
    use_flat_weight(cell, own_.weight_hh, width);
    if (own_.bias_hh) cell.state_bias = {own_.bias_hh + 2 * width, width};
    return with_common_fields(cell);
  }

  Lstm<T> lstm() const {
    const Index width = layer_.width;
    Lstm<T> cell = {.weight = {own_.weight_hh, layer_.hidden_width, 4 * width},
                    .c0 = state(layer_.c0, width),
                    .final_cell = state(layer_.c_n, width)};
    if (own_.weight_hr) cell.projection_weight = {own_.weight_hr, width, layer_.hidden_width};
    return with_common_fields(cell);
  }

  Matrix<T> zeroed(Matrix<T> gradient) const {
    if (side_ == 1) std::fill_n(gradient.data(), gradient.size(), T(0));
    return gradient;
  }

  Matrix<T> sum_for(T* theirs, Matrix<const T> weight) {
    if (theirs == nullptr) return {};
    thread_local std::array<Block, 3> memory;
    T* ours = memory.at(sums_.size()).template reserve<T>(weight.size());
    return sums_.emplace_back(Sum{zeroed({ours, weight.rows(), weight.columns()}), theirs}).ours;
  }

  void store_sum(const Sum& sum) const {
    const std::span<const int> blocks = pytorch_blocks(sum.ours.columns() / layer_.width);
    const Index rows = sum.ours.rows(), width = sum.ours.columns() / std::ssize(blocks);
    const int threads = threads_worth(kElementCost * static_cast<double>(sum.ours.size()), layer_.threads);
    run_on_threads(threads, [&](int thread) {
      const Range own = share_of(width, kLine<T>, thread, threads);
      for (Index block = 0; block < std::ssize(blocks); ++block) {
        // A few rows of the result at a time, which stay in the cache until they are whole.
        for (Index first = own.begin; first < own.end; first += kLine<T>) {
          routines<T>().transpose(grid_of(sum.ours).from_column(block * width + first), rows,
                                  std::min(kLine<T>, own.end - first),
                                  {sum.theirs + (blocks[block] * width + first) * rows, rows});
        }
      }
    });
  }

  const ModuleLayer<T>& layer_;
  const ModuleParameters<const T>& own_;
  const ModuleRows& rows_;
  Index side_;
  ModuleEngine<T> engine_;
  /// In our order. Backward, which reads no bias, has its gradient here, and then that of a GRU's state_bias.
  std::vector<T> bias_;
  std::vector<Sum> sums_;
};

}  // namespace

template <class T>
void module_forward(const ModuleLayer<T>& layer) {
  const ModuleRows rows(layer);
  for (Index side = 0; side < layer.directions; ++side) ModuleDirection<T>(layer, rows, side).forward();
}

template <class T>
void module_backward(const ModuleLayer<T>& layer, const ModuleGradients<T>& gradients) {
  const ModuleRows rows(layer);
  for (Index side = 0; side < layer.directions; ++side)
    ModuleDirection<T>(layer, rows, side).backward(gradients);
}

template void module_forward(const ModuleLayer<float>&);
template void module_forward(const ModuleLayer<double>&);
template void module_backward(const ModuleLayer<float>&, const ModuleGradients<float>&);
template void module_backward(const ModuleLayer<double>&, const ModuleGradients<double>&);

}  // namespace seqparity::cpu
