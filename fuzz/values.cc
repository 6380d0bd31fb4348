#include "fuzz/values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/text.h"
#include "fuzz/matrix_state.h"
#include "layers/graph.h"

namespace seqparity::fuzz {
namespace {

double power_of_two(Index exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// The exponent of the smallest normal number, and one whose square overflows.
std::pair<Index, Index> exponent_range(DType dtype) {
  if (dtype == DType::float64) return {-1020, 480};
  return dtype == DType::float16 ? std::pair<Index, Index>(-14, 12) : std::pair<Index, Index>(-126, 100);
}

/// The row of its D x D block in which element `at` of a recurrent weight lies, whether that is flat or not.
Index row_in_block(const Tensor& weight, Index width, Index at) {
  const bool flat = weight.shape().size() == 1;
  if (flat && at >= 2 * width * width) return at / width - 2 * width;
  return at / (flat ? 2 * width : weight.columns());
}

/// The gate that decides how much of a state is kept.
struct MemoryGate {
  Index first = 0;           ///< Of its block of the input.
  bool keeps = true;         ///< Whether it keeps the state when it is open, or else replaces it.
  Index blended_first = -1;  ///< In a blend, the block of what replaces the state.
};

/// The first column of the input's block that an activation reads.
Index input_block_of(const Graph& graph, NodeId id) {
  return graph[id].op == Op::block ? graph[id].first : input_block_of(graph, graph[id].operands.front());
}

std::optional<MemoryGate> memory_gate_of(const Graph& graph) {
  for (const State& state : graph.states) {
    const Node& next = graph[graph[state.updated].operands[0]];
    if (next.op == Op::blend) {
      const bool keeps = next.operands[1] == state.previous;
      return MemoryGate{input_block_of(graph, next.operands[2]), keeps,
                        input_block_of(graph, next.operands[keeps ? 0 : 1])};
    }
    for (const NodeId term : next.op == Op::add ? next.operands : std::vector<NodeId>()) {
      if (graph[term].op == Op::multiply && graph[term].operands[1] == state.previous)
        return MemoryGate{input_block_of(graph, graph[term].operands[0])};
    }
  }
  return std::nullopt;
}

class Filler {
 public:
  Filler(Case& subject, bool contractive, Random& random)
      : subject_(subject),
        random_(random),
        kind_(subject.data),
        sizes_(validate(subject)),
        contractive_(contractive),
        positive_(kind_ == "positive"),
        coarse_(size_of(subject.dtype) == 2 && kind_ == "ordinary"),
        // Unbounded gates multiply the state by itself, which explodes unless all is small.
        amplitude_(coarse_ || (subject.layer->recurrent && !is_calm(subject.attributes)) ? 0.4 : 1) {}

  void fill(const TensorSpec& spec, Tensor& tensor) {
    draw(spec, tensor);
    if (kind_ == "zero_rows" && spec.rows != Rows::shared) clear_some_rows(tensor);
  }

 private:
  void draw(const TensorSpec& spec, Tensor& tensor) {
    if (spec.role != Role::input) return fill_gradient(spec, tensor);
    switch (spec.content) {
      case Content::weight:
        return fill_weight(tensor);
      case Content::input_weight:
        return fill_uniform(tensor, std::sqrt(2 / static_cast<double>(tensor.rows())));
      case Content::projection:
        return fill_projection(tensor);
      case Content::state:
        if (kind_ == "kinks") return fill_each(tensor, [&] { return kink(); });
        if (kind_ == "landmarks" && !subject_.layer->recurrent)
          return fill_each(tensor, [&] { return landmark(); });
        return fill_uniform(tensor, kind_ == "large_state" ? 120 : amplitude_);
      case Content::data:
        return fill_data(spec, tensor);
      default:
        return fill_uniform(tensor, is_any({"kinks", "subnormal", "sweep"}) ? 0 : 0.4 * amplitude_);
    }
  }

  /// As padding, a fresh state or a loss on the last step alone have them. A kernel may take one for a sign
  /// that it can skip work. The first row is the likeliest to be looked at.
  void clear_some_rows(Tensor& tensor) {
    for (Index row = 0; row < tensor.rows(); ++row) {
      if (random_.below(6) >= (row == 0 ? 4 : 2)) continue;
      for (Index j = 0; j < tensor.columns(); ++j) tensor.set(row * tensor.columns() + j, 0);
    }
  }

  /// The last element of each sequence dwarfs all before it, also those of an earlier input.
  void add_spikes(const TensorSpec& spec, Tensor& tensor) {
    spike_ += 800;
    const std::vector<RowPlace> places = row_places(subject_, spec);
    for (Index row = 0; row < tensor.rows(); ++row) {
      if (row + 1 == tensor.rows() || places[row + 1].sequence != places[row].sequence)
        tensor.set((row + 1) * tensor.columns() - 1, spike_);
    }
  }

  bool is_any(std::initializer_list<const char*> kinds) const { return contains(kinds, kind_); }

  template <class Draw>
  static void fill_each(Tensor& tensor, const Draw& draw) {
    for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, draw());
  }

  void fill_uniform(Tensor& tensor, double limit) {
    const double low = positive_ ? 0 : -limit;
    fill_each(tensor, [&] { return limit == 0 ? 0 : random_.uniform(low, limit); });
  }

  double log_uniform(Index lowest, Index highest) {
    const double scale = power_of_two(random_.between(lowest, highest));
    const double sign = random_.sign();
    return sign * scale * random_.uniform(1, 2);
  }

  /// Near where approximations switch, clamp or overflow.
  double landmark() {
    static const std::vector<double> marks = {1e-6, 4e-4, 0.05, 0.625, 1,  4.97, 7.9, 9,   13,  16.7, 18, 20,
                                              24,   37,   40,   44,    50, 87,   89,  104, 355, 710,  750};
    if (random_.one_in(3)) return random_.uniform(-2, 2);
    const double mark = random_.pick(marks);
    const double sign = random_.sign();
    return sign * mark * random_.uniform(0.97, 1.05);
  }

  double kink() {
    static const std::vector<double> exact = {0, 0, 0, 0, 1, -1, 0.5, 24};
    return random_.one_in(4) ? random_.uniform(-2, 2) : random_.pick(exact);
  }

  double special() {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    static const std::vector<double> values = {0.0, -0.0, kInfinity, -kInfinity,
                                               std::numeric_limits<double>::quiet_NaN()};
    return random_.one_in(12) ? random_.pick(values) : random_.uniform(-2, 2);
  }

  /// Inside the domain of the activation with room for a bias, and across all of its pieces.
  double ordinary() {
    switch (subject_.attributes.activation) {
      case Activation::log:
      case Activation::sqrt:
        return random_.uniform(0.6, 4);
      case Activation::reciprocal:
        return log_uniform(0, 1);
      case Activation::brelu:
        return random_.uniform(-12, 36);
      default:
        return random_.uniform(positive_ ? 0 : -2, 2) * amplitude_;
    }
  }

  double datum() {
    const auto [smallest, largest] = exponent_range(subject_.dtype);
    if (kind_ == "landmarks") return landmark();
    if (kind_ == "kinks") return kink();
    if (kind_ == "special") return special();
    if (kind_ == "sweep") return random_.one_in(2) ? random_.uniform(-10, 10) : log_uniform(-12, 4);
    if (kind_ == "huge" && random_.one_in(4)) return log_uniform(largest / 4, largest);
    if (kind_ == "subnormal" && random_.one_in(2)) return log_uniform(smallest, smallest + 8) / 256;
    if (kind_ == "masked" && random_.one_in(4)) return -std::numeric_limits<double>::infinity();
    if (kind_ == "open_gates") return random_.uniform(4, 8);
    if (kind_ == "chaotic") return random_.uniform(-0.3, 0.3);
    return ordinary();
  }

  /// Whole sequences far from zero, where a softmax must find its own maximum.
  void shift_sequences(const TensorSpec& spec, Tensor& tensor) const {
    constexpr std::array<double, 4> kShifts = {-800, 100, -110, 800};
    const std::vector<RowPlace> places = row_places(subject_, spec);
    for (Index at = 0; at < tensor.size(); ++at)
      tensor.set(at, tensor.get(at) + kShifts.at(places[at / tensor.columns()].sequence % 4));
  }

  void fill_data(const TensorSpec& spec, Tensor& tensor) {
    // The kinds with the most elements need not ask, for each, which kind they are.
    const bool plain = is_any({"ordinary", "sparse", "one_live_column", "long_memory"});
    fill_each(tensor, [&] { return plain ? ordinary() : datum(); });
    if (kind_ == "spikes") add_spikes(spec, tensor);
    if (kind_ == "shifted") shift_sequences(spec, tensor);
    if (kind_ != "long_memory") return;
    const Graph graph = forward_graph(*subject_.layer, subject_.attributes, sizes_);
    const std::optional<MemoryGate> gate = memory_gate_of(graph);
    for (Index at = 0; gate && at < tensor.size(); ++at) {
      const Index first = at % tensor.columns() / sizes_['D'] * sizes_['D'];
      if (first == gate->first) tensor.set(at, tensor.get(at) + (gate->keeps ? 6 : -6));
      // Some correct blends round at the candidate's size, so the state must not average out to much less.
      if (first == gate->blended_first) tensor.set(at, tensor.get(at) + (at % 2 == 0 ? 1.5 : -1.5));
    }
  }

  /// It must not undo what the recurrent weight was drawn for.
  void fill_projection(Tensor& tensor) {
    const auto rows = static_cast<double>(tensor.rows());
    if (!is_any({"sparse", "one_live_column", "sweep"}))
      return fill_uniform(tensor, contractive_ || positive_ ? 1.5 / rows : std::sqrt(3 / rows));
    const Index count = std::max(tensor.rows(), tensor.columns());
    const double gain = static_cast<double>(tensor.columns()) / static_cast<double>(count);
    tensor = Tensor(tensor.dtype(), tensor.shape());
    for (Index i = 0; i < count; ++i)
      tensor.set(i % tensor.rows() * tensor.columns() + i % tensor.columns(), gain * log_uniform(-1, -1));
  }

  void fill_weight(Tensor& tensor) {
    const Index width = sizes_['D'];
    if (is_any({"sparse", "one_live_column", "sweep"})) {
      const Index shift = kind_ == "one_live_column" ? 0 : random_.below(width);
      const double gain = amplitude_ * (contractive_ ? 0.3 : 1);
      tensor = Tensor(tensor.dtype(), tensor.shape());
      for (Index at = 0; at < tensor.size(); at += width) {
        const Index i = row_in_block(tensor, width, at);
        tensor.set(at + (i + shift) % width, gain * log_uniform(-1, -1));
      }
      return;
    }
    const double gain = kind_ == "chaotic"       ? 6
                        : kind_ == "kinks"       ? 0
                        : kind_ == "long_memory" ? 0.5
                                                 : amplitude_;
    const auto size = static_cast<double>(tensor.shape().size() == 1 ? width : tensor.rows());
    const bool small =
        (contractive_ && kind_ != "chaotic") || is_any({"positive", "open_gates", "large_state"});
    fill_uniform(tensor, gain * (small ? 0.6 / size : std::sqrt(3 / size)));
  }

  void fill_gradient(const TensorSpec& spec, Tensor& tensor) {
    // In 16 bits, a buffer of ordinary size would round most of what is added to it away.
    if (spec.role == Role::gradient && size_of(subject_.dtype) == 2) return fill_uniform(tensor, 1.0 / 256);
    if (coarse_) return fill_each(tensor, [&] { return random_.uniform(0.25, 1); });
    // Large and small gradients show clipping, and thresholds below which a kernel skips work.
    const Index reach = subject_.dtype == DType::float16 ? 4 : 24;
    if (kind_ == "sweep") return fill_each(tensor, [&] { return log_uniform(-reach, reach); });
    fill_uniform(tensor, 1);
    if (kind_ != "one_live_column" || spec.rows == Rows::shared) return;
    const std::vector<RowPlace> places = row_places(subject_, spec);
    for (Index at = 0; at < tensor.size(); ++at) {
      if (at % tensor.columns() != places[at / tensor.columns()].sequence % tensor.columns())
        tensor.set(at, 0);
    }
  }

  Case& subject_;
  Random& random_;
  std::string kind_;
  Sizes sizes_;
  bool contractive_;
  bool positive_;
  /// In 16 bits, little is left of a saturated slope or of a sum that cancels, so ordinary values avoid
  /// both.
  bool coarse_;
  double amplitude_;
  double spike_ = 0;
};

}  // namespace

const std::vector<std::string>& data_kinds() {
  static const std::vector<std::string> kinds = {
      "ordinary", "sweep",   "landmarks",       "kinks",     "huge",   "subnormal", "special",
      "positive", "shifted", "one_live_column", "zero_rows", "spikes", "masked"};
  return kinds;
}

const std::vector<std::string>& recurrent_data_kinds() {
  static const std::vector<std::string> kinds = {"sparse", "large_state", "open_gates", "chaotic",
                                                 "long_memory"};
  return kinds;
}

bool is_random_data(const std::string& kind) { return kind == "ordinary"; }

bool is_calm(const Attributes& attributes) {
  using enum Activation;
  return contains(std::array{sigmoid, hard_sigmoid}, attributes.gate_activation) &&
         contains(std::array{sigmoid, hard_sigmoid, tanh, softsign}, attributes.activation);
}

bool has_memory_gate(const Layer& layer) {
  if (layer.hides_state()) return false;
  Sizes sizes;
  for (const char symbol : layer.width_symbols() + "NT") sizes[symbol] = 1;
  return layer.recurrent &&
         memory_gate_of(forward_graph(layer, layer.default_attributes(), sizes)).has_value();
}

void fill_values(Case& subject, const std::vector<std::string>& zeros, bool contractive, Random& random) {
  if (subject.layer->hides_state()) {
    fill_matrix_state_values(subject, random);
    for (const std::string& name : zeros)
      subject.tensors[name] = Tensor(subject.find(name)->dtype(), subject.find(name)->shape());
    return;
  }
  Filler filler(subject, contractive, random);
  for (Tensors* tensors : {&subject.tensors, &subject.initial}) {
    for (auto& [name, tensor] : *tensors) {
      const TensorSpec& spec = subject.layer->tensor(name);
      if (spec.integer()) continue;
      contains(zeros, name) ? void(tensor = Tensor(tensor.dtype(), tensor.shape()))
                            : filler.fill(spec, tensor);
    }
  }
}

void fill_signed_permutation(Tensor& matrix, Random& random) {
  std::vector<Index> order(matrix.rows());
  std::iota(order.begin(), order.end(), Index{0});
  random.shuffle(order);
  matrix = Tensor(matrix.dtype(), matrix.shape());
  for (Index i = 0; i < matrix.rows(); ++i) matrix.set(i * matrix.columns() + order[i], random.sign());
}

Case sparse_variant(const Case& subject) {
  Case sparse = subject;
  sparse.data = "one_live_column";
  sparse.property.clear();
  sparse.initial.clear();
  Random random(subject.seed);
  fill_values(sparse, {}, false, random);
  return sparse;
}

}  // namespace seqparity::fuzz
