#include "oracle/derivation.h"

#include <algorithm>

namespace seqparity::oracle {

Balls Source::matrix(const WeightView& view) const {
  Balls result(view.rows, view.columns);
  for (Index i = 0; i < view.rows; ++i) {
    for (Index j = 0; j < view.columns; ++j) {
      if (view.keeps(i, j)) result(i, j) = (*this)[view.at(i, j)];
    }
  }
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

}  // namespace seqparity::oracle
