#include "oracle/derivation.h"

#include <cblas.h>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace seqparity::oracle {
namespace {

/// Radii near float64's `tiny` make subnormal products, which x86 computes a hundred times more slowly. While
/// this lives they are flushed to zero; Rules::tiny() covers the loss.
class FlushToZero {
#if defined(__SSE2__)
 public:
  FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(before_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
  unsigned before_ = _MM_GET_FLUSH_ZERO_MODE();
#endif
};

}  // namespace

Balls Source::matrix(Index rows, Index columns, Index first) const {
  Balls result(rows, columns);
  for (Index at = 0; at < rows * columns; ++at) result.cells()[at] = (*this)[first + at];
  return result;
}

Derivation::Derivation(const Case& of, const std::vector<std::string>& names, const Result& anchors,
                       const Contract& contract, bool likely)
    : subject(of), sizes(validate(of)), rules(contract, likely), anchors_(anchors) {
  for (const std::string& name : names) {
    const TensorSpec& spec = of.layer->tensor(name);
    if (spec.integer()) continue;
    const Shape shape = of.layer->shape_of(spec, sizes);
    bounds_.tensors[name].balls = Balls(shape.size() == 1 ? 1 : shape.front(), shape.back());
  }
}

Bound* Derivation::bound(std::string_view name) {
  const auto found = bounds_.tensors.find(name);
  return found == bounds_.tensors.end() ? nullptr : &found->second;
}

Balls* Derivation::balls(std::string_view name) {
  Bound* found = bound(name);
  return found == nullptr ? nullptr : &found->balls;
}

bool Derivation::start_backward() {
  rules.start_backward();
  return std::any_of(bounds_.tensors.begin(), bounds_.tensors.end(), [&](const auto& entry) {
    return subject.layer->tensor(entry.first).role == Role::gradient;
  });
}

Ball Derivation::summed(Sum sum, const Ball& initial, Index stores) const {
  if (sum.count == 0) return accumulated(rules.total(sum), initial);
  store_only_the_total(sum);
  rules.add(sum, initial);
  const Ball total = rules.total(sum);
  if (!rules.contract().narrow() || stores <= 1) return total;
  const double times = std::min(static_cast<double>(stores), sum.count);
  const double error = Rules::gamma(times + 1, rules.contract().elem) * sum.mag + times * rules.tiny();
  return rules.capped(total.mid, total.rad + error, sum.mag);
}

Bounds bounds_for(const Case& subject, const std::vector<std::string>& names, const Result& anchors,
                  const Contract& contract, bool likely) {
  static const std::map<const Layer*, void (*)(Derivation&)> derive = {
      {&gru_layer(), derive_gru},
      {&gated_recurrent_layer(), derive_gated_recurrent},
      {&lstm_layer(), derive_lstm},
      {&lstm_step_layer(), derive_lstm_step},
      {&seq_concat_layer(), derive_seq_concat},
      {&outer_product_layer(), derive_outer_product}};
  // The products of one step are too small to share, and the gate runs a judge on every core.
  openblas_set_num_threads(1);
  [[maybe_unused]] const FlushToZero flush;
  Derivation derivation(subject, names, anchors, contract, likely);
  derive.at(subject.layer)(derivation);
  return std::move(derivation).finish();
}

}  // namespace seqparity::oracle
