#include "selftest/kernels/attention/engine.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <type_traits>

#include "selftest/kernels/attention/chunk_form.h"
#include "selftest/kernels/attention/step_form.h"
#include "selftest/kernels/engine/rounding.h"

namespace seqparity::selftest::attention {
namespace {

/// Backward in the step form holds this many states at once.
constexpr Index kStepsBetweenCheckpoints = 32;

struct Span {
  Index first = 0;
  Index count = 0;
};

/// Cuts a call into heads, sequences and chunks.
template <class T>
class Engine {
 public:
  Engine(const Style& style, const Call& call)
      : style_(style),
        call_(call),
        offsets_(static_cast<const Index*>(buffer("offsets")->data), buffer("offsets")->shape[0]),
        heads_(call.attributes.key_heads),
        states_(heads_ * call.attributes.values_per_key),
        queries_(call.attributes.queries_per_key),
        key_width_(buffer("key")->shape[1] / heads_),
        value_width_(buffer("value")->shape[1] / states_),
        scale_(call.attributes.scale.value_or(1 / std::sqrt(static_cast<double>(key_width_)))),
        in_{{read("query")}, read("key"), read("value"), read("decay", states_), read("beta")},
        initial_(read_states("initial_state")) {
    if (!call.attributes.normalize) return;
    query_factors_ = normalize(in_.queries[0]);
    key_factors_ = normalize(in_.key);
  }

  void forward() const {
    for (Index head = 0; head < states_; ++head) {
      Block<T> state(key_width_, value_width_);
      for (Index n = 0; n + 1 < offsets_.size(); ++n) {
        if (is(Bug::empty_skipped) && length(n) == 0) continue;
        if (!is(Bug::state_not_reset) || buffer("initial_state") != nullptr) state = first_state(n, head);
        Block<T> earlier;
        for (const Span& span : spans(n)) {
          Block<T> before = is(Bug::earlier_state_read) ? state : Block<T>();
          std::vector<Block<T>> outputs = advance(n, head, span, state);
          if (earlier.rows > 0) outputs = advance(n, head, span, earlier);
          earlier = std::move(before);
          for (Index g = 0; g < queries_; ++g)
            write("output", outputs[g], span.first, output_head(head, g) * value_width_);
        }
        if (is(Bug::narrow_final_state)) round_block(DType::bfloat16, state);
        write_state("final_state", n, head, state);
      }
    }
  }

  void backward() const {
    const Block<T> upstream = read("grad_output", states_ * queries_ * value_width_);
    const Block<T> grad_final = read_states("grad_final_state");
    Steps<T> grad = in_.zeros();
    grad.queries[0] = Block<T>(in_.count(), in_.queries[0].columns);
    for (Index head = 0; head < states_; ++head) {
      for (Index n = 0; n + 1 < offsets_.size(); ++n) {
        const std::vector<Span> all = spans(n);
        std::vector<Block<T>> before = {first_state(n, head)};
        for (Index c = 0; c + 1 < std::ssize(all); ++c)
          advance(n, head, all[c], before.emplace_back(before[c]));
        Block<T> grad_state = state_in(grad_final, n, head);
        for (Index c = std::ssize(all) - 1; c >= 0; --c) {
          std::vector<Block<T>> grad_outputs(queries_);
          for (Index g = 0; g < queries_; ++g)
            grad_outputs[g] = part(upstream, all[c], output_head(head, g), value_width_);
          with_form(n, gather(head, all[c]), [&](const auto& form) {
            scatter(form.backward(before[c], grad_outputs, grad_state), head, all[c], grad);
          });
          if (is(Bug::gradient_not_carried) && c > 0) grad_state = Block<T>(key_width_, value_width_);
        }
        write_state("grad_initial_state", n, head, grad_state);
      }
    }
    if (call_.attributes.normalize) {
      normalize_backward(in_.queries[0], query_factors_, grad.queries[0]);
      normalize_backward(in_.key, key_factors_, grad.key);
    }
    write("grad_query", grad.queries[0]);
    write("grad_key", grad.key);
    write("grad_value", grad.value);
    write("grad_decay", grad.decay);
    write("grad_beta", grad.beta);
  }

 private:
  bool is(Bug bug) const { return style_.bug == bug; }
  Index length(Index n) const { return offsets_[n + 1] - offsets_[n]; }

  const Buffer* buffer(std::string_view name) const {
    const auto found = call_.tensors.find(name);
    return found == call_.tensors.end() ? nullptr : &found->second;
  }

  /// Zeros of that shape if the call lacks the tensor.
  Block<T> read(std::string_view name, Index rows, Index columns) const {
    const Buffer* from = buffer(name);
    if (from == nullptr) return {rows, columns};
    Block<T> block(from->shape[0], from->shape[1]);
    const DType dtype = type_of(call_.layer->tensor(name), call_.dtype);
    for (Index i = 0; i < std::ssize(block.values); ++i) block.values[i] = load(dtype, from->data, i);
    return block;
  }
  Block<T> read(std::string_view name, Index columns = 0) const {
    return read(name, buffer("key")->shape[0], columns);
  }
  Block<T> read_states(std::string_view name) const {
    return read(name, offsets_.size() - 1, states_ * key_width_ * value_width_);
  }

  void write(std::string_view name, const Block<T>& block, Index top = 0, Index left = 0) const {
    const Buffer* to = buffer(name);
    if (to == nullptr) return;
    const TensorSpec& spec = call_.layer->tensor(name);
    const DType dtype = type_of(spec, call_.dtype);
    const bool adds = call_.accumulate && spec.role == Role::gradient;
    for (Index i = 0; i < block.rows; ++i) {
      for (Index j = 0; j < block.columns; ++j) {
        const Index at = (top + i) * to->shape[1] + left + j;
        store(dtype, to->data, at,
              adds ? static_cast<T>(load(dtype, to->data, at)) + block(i, j) : block(i, j));
      }
    }
  }

  static Block<T> reshaped(Block<T> block, Index columns) {
    block.rows = std::ssize(block.values) / columns;
    block.columns = columns;
    return block;
  }
  static void round_block(DType dtype, Block<T>& block) {
    round_row(dtype, block.row(0), std::ssize(block.values));
  }
  static Block<T> part(const Block<T>& tensor, Span span, Index head, Index width) {
    return tensor.cut(span.first, span.count, head * width, width);
  }

  Block<T> state_in(const Block<T>& tensor, Index n, Index head) const {
    const Block<T> flat = part(tensor, {n, 1}, head, key_width_ * value_width_);
    return is(Bug::state_transposed) ? transposed(reshaped(flat, key_width_)) : reshaped(flat, value_width_);
  }
  void write_state(std::string_view name, Index n, Index head, const Block<T>& state) const {
    const Index size = key_width_ * value_width_;
    write(name, reshaped(is(Bug::state_transposed) ? transposed(state) : state, size), n, head * size);
  }

  /// Gives each vector's factor. Beside chunks this is a launch of its own, whose results go through memory.
  Block<T> normalize(Block<T>& tensor) const {
    const T epsilon = call_.attributes.epsilon.value_or(Attributes::kEpsilon);
    const Block<T> vectors = reshaped(tensor, key_width_);
    Block<T> factors =
        mapped(row_sums(vectors * vectors), [&](T sum) { return 1 / std::sqrt(sum + epsilon); });
    tensor = reshaped(vectors * factors, tensor.columns);
    if (style_.chunk > 0) round_block(call_.dtype, tensor);
    return factors;
  }

  void normalize_backward(const Block<T>& normalised, const Block<T>& factors, Block<T>& grad) const {
    if (style_.chunk > 0) round_block(call_.dtype, grad);
    const Block<T> vectors = reshaped(normalised, key_width_);
    Block<T> across = reshaped(grad, key_width_);
    if (!is(Bug::norm_taken_as_constant)) across = across - vectors * row_sums(across * vectors);
    grad = reshaped(across * factors, grad.columns);
  }

  Index key_head(Index head) const {
    return is(Bug::value_heads_tiled) ? head % heads_ : head / (states_ / heads_);
  }
  Index output_head(Index head, Index g) const {
    return is(Bug::query_heads_tiled) ? g * states_ + head : head * queries_ + g;
  }
  Index query_head(Index head, Index g) const { return queries_ > 1 ? output_head(head, g) : key_head(head); }

  Steps<T> gather(Index head, Span span) const {
    Steps<T> steps{.key = part(in_.key, span, key_head(head), key_width_),
                   .value = part(in_.value, span, head, value_width_),
                   .decay = part(in_.decay, span, head, in_.decay.columns / states_),
                   .beta = part(in_.beta, span, head, in_.beta.columns / states_)};
    for (Index g = 0; g < queries_; ++g)
      steps.queries.push_back(part(in_.queries[0], span, query_head(head, g), key_width_));
    return steps;
  }

  void scatter(const Steps<T>& steps, Index head, Span span, Steps<T>& whole) const {
    whole.key.add(span.first, key_head(head) * key_width_, steps.key);
    whole.value.add(span.first, head * value_width_, steps.value);
    whole.decay.add(span.first, head * steps.decay.columns, steps.decay);
    whole.beta.add(span.first, head, steps.beta);
    for (Index g = 0; g < queries_; ++g)
      whole.queries[0].add(span.first, query_head(head, g) * key_width_, steps.queries[g]);
  }

  /// Other sequences' rows in a sequence's first chunk. There are some only if chunks are counted from the
  /// start of the batch, as Mamba-2 counts them.
  Span rows_before(Index n) const {
    const bool shared = is(Bug::sums_from_chunk_start) || is(Bug::mask_ignores_sequences);
    const Index count = shared && length(n) > 0 ? offsets_[n] % style_.chunk : 0;
    return {offsets_[n] - count, count};
  }

  std::vector<Span> spans(Index n) const {
    const Index most = style_.chunk > 0 ? style_.chunk : kStepsBetweenCheckpoints;
    std::vector<Span> all;
    for (Index start = rows_before(n).first; start < offsets_[n + 1]; start += most) {
      const Index first = std::max(start, offsets_[n]);
      all.push_back({first, std::min(start + most, offsets_[n + 1]) - first});
    }
    if (is(Bug::full_tail_skipped) && !all.empty() && length(n) % most == 0) all.pop_back();
    return all;
  }

  Block<T> first_state(Index n, Index head) const {
    Block<T> state = state_in(initial_, n, head);
    const Span others = rows_before(n);
    if (others.count == 0) return state;
    if (is(Bug::sums_from_chunk_start))
      return state *
             transposed(mapped(column_sums(gather(head, others).decay), [](T x) { return std::exp(x); }));
    Block<T> leaked(key_width_, value_width_);
    advance(n, head, others, leaked);
    return state + leaked;
  }

  template <class Use>
  void with_form(Index n, const Steps<T>& steps, const Use& use) const {
    if constexpr (std::is_same_v<T, float>) {
      if (style_.chunk > 0 && !(style_.decodes_in_steps && length(n) == 1))
        return use(ChunkForm(style_, call_.dtype, scale_, steps));
    }
    use(StepForm<T>(style_, scale_, steps));
  }

  std::vector<Block<T>> advance(Index n, Index head, Span span, Block<T>& state) const {
    if (is(Bug::state_not_carried) && span.first > offsets_[n]) state = Block<T>(key_width_, value_width_);
    Block<T> discarded;
    const bool lost = is(Bug::tail_not_in_state) && span.count < style_.chunk;
    if (lost) discarded = state;
    std::vector<Block<T>> outputs;
    with_form(n, gather(head, span),
              [&](const auto& form) { outputs = form.forward(lost ? discarded : state); });
    if (is(Bug::narrow_carried_state)) round_block(DType::bfloat16, state);
    return outputs;
  }

  const Style& style_;
  const Call& call_;
  Offsets offsets_;
  Index heads_, states_, queries_, key_width_, value_width_;
  T scale_;
  Steps<T> in_;  ///< Whole tensors, with all heads side by side.
  Block<T> initial_, query_factors_, key_factors_;
};

template <class T>
void run_in(const Style& style, const Call& call, bool backward) {
  const Engine<T> engine(style, call);
  backward ? engine.backward() : engine.forward();
}

}  // namespace

void run(const Style& style, const Call& call, bool backward) {
  call.dtype == DType::float64 ? run_in<double>(style, call, backward) : run_in<float>(style, call, backward);
}

}  // namespace seqparity::selftest::attention
