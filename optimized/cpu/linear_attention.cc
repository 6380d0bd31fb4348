#include <cmath>

#include "layers/attributes.h"
#include "optimized/cpu/layers.h"
#include "optimized/cpu/threads.h"

namespace seqparity::optimized {
namespace {

template <class T>
Attention<T> attention_of(const LinearAttention<T>& layer) {
  const Index key_width = layer.key.columns() / layer.key_heads;
  return {.layer = layer,
          .key_width = key_width,
          .value_width = layer.value.columns() / layer.key_heads / layer.values_per_key,
          .scale = static_cast<T>(layer.scale.value_or(1 / std::sqrt(static_cast<double>(key_width)))),
          .epsilon = static_cast<T>(layer.epsilon.value_or(Attributes::kEpsilon))};
}

/// Every sequence has the same number of independent pieces of work, and each piece costs its steps and one
/// more. Threads get consecutive pieces of equal cost, so that in decoding a state stays in one core's cache.
class Pieces {
 public:
  template <class T>
  Pieces(const Attention<T>& attention, Index each, int threads)
      : offsets_(attention.layer.offsets), each_(each) {
    const double elements =
        static_cast<double>(attention.layer.value.columns()) * static_cast<double>(attention.key_width);
    const int worth = threads_worth(2 * elements * static_cast<double>(cost_before(sequences())), threads);
    threads_ = static_cast<int>(std::clamp<Index>(sequences() * each, 1, worth));
  }

  int threads() const { return threads_; }

  /// Calls body(thread, sequence, pieces) so as to cover all.
  template <class Body>
  void run(const Body& body) const {
    run_on_threads(threads_, [&](int thread) {
      const Range own = share_of(cost_before(sequences()) * each_, 1, thread, threads_);
      for (Index s = 0; s < sequences(); ++s) {
        const Index start = cost_before(s) * each_, cost = cost_before(s + 1) - cost_before(s);
        const auto piece_at = [&](Index at) {
          return std::clamp<Index>((at - start + cost / 2) / cost, 0, each_);
        };
        const Range pieces = {piece_at(own.begin), piece_at(own.end)};
        if (pieces.size() > 0) body(thread, s, pieces);
      }
    });
  }

 private:
  Index sequences() const { return offsets_.size() - 1; }
  Index cost_before(Index sequence) const { return offsets_[sequence] + sequence; }

  Offsets offsets_;
  Index each_;
  int threads_;
};

/// It saves nothing, since backward starts again from the inputs.
template <class T>
void attention_forward(const LinearAttention<T>& layer, Saved* /*saved*/, const Options& options) {
  const Routines<T>& simd = routines<T>();
  const Attention<T> attention = attention_of(layer);
  const Index panel = kStatePacks * simd.lanes, panels = divide_up(attention.value_width, panel);
  const Pieces pieces(attention, attention.states() * panels, options.threads);
  Workspace workspace;
  const Sheets<T> prepared =
      workspace.sheets<T>(pieces.threads(), kAttentionBlock, attention.prepared_width());
  const Sheets<T> states = workspace.sheets<T>(pieces.threads(), 1, attention.key_width * panels * panel);
  pieces.run([&](int thread, Index sequence, Range own) {
    for (Index state = own.begin / panels; state * panels < own.end; ++state) {
      const Range within = own.shifted(-state * panels);
      const Range columns = {std::max<Index>(within.begin, 0) * panel,
                             std::min(within.end * panel, attention.value_width)};
      simd.linear_attention(attention, {sequence, state, columns, prepared[thread], states[thread].data});
    }
  });
}

template <class T>
void attention_backward(const LinearAttention<T>& layer, const Saved& /*saved*/,
                        const LinearAttentionGradients<T>& grad, const Options& options) {
  const Routines<T>& simd = routines<T>();
  const Attention<T> attention = attention_of(layer);
  Index longest = 1;
  for (Index s = 0; s + 1 < layer.offsets.size(); ++s)
    longest = std::max(longest, attention.rows_of(s).size());
  // The fewest states in all. The bits do not depend on it.
  const auto span = static_cast<Index>(std::sqrt(static_cast<double>(longest)));
  const Index kept_states = 1 + span + divide_up(longest, span);

  const Pieces pieces(attention, layer.key_heads, options.threads);
  const int threads = pieces.threads();
  Workspace workspace;
  const Sheets<T> prepared = workspace.sheets<T>(threads, span, attention.prepared_width());
  const Sheets<T> states = workspace.sheets<T>(threads, kept_states * attention.key_width,
                                               round_up(attention.value_width, kStatePacks * simd.lanes));
  const Sheets<T> updates = workspace.sheets<T>(threads, 2 * span + 1, attention.value_width);
  const Sheets<T> sums = workspace.sheets<T>(threads, longest, attention.prepared_width());
  const T* zeros = workspace.or_zeros(Vector<const T>(), attention.value_width);
  pieces.run([&](int thread, Index sequence, Range heads) {
    for (Index head = heads.begin; head < heads.end; ++head) {
      simd.linear_attention_backward(attention, {&grad, sequence, head, span, prepared[thread],
                                                 states[thread], updates[thread], sums[thread], zeros});
    }
  });
}

}  // namespace

template <class T>
Kernel<LinearAttention<T>> linear_attention_kernel() {
  return {attention_forward<T>, attention_backward<T>};
}

template Kernel<LinearAttention<float>> linear_attention_kernel();
template Kernel<LinearAttention<double>> linear_attention_kernel();

}  // namespace seqparity::optimized
