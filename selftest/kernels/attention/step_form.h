#pragma once

#include <cmath>
#include <vector>

#include "selftest/kernels/attention/block.h"
#include "selftest/kernels/attention/style.h"

namespace seqparity::selftest::attention {

/// The recurrence as it is written. It rounds nothing to 16 bits, as kernels for decoding do not.
template <class T>
class StepForm {
 public:
  StepForm(const Style& style, T scale, const Steps<T>& steps) : bug_(style.bug), scale_(scale), in_(steps) {}

  /// Advances the state, and gives each query head's outputs.
  std::vector<Block<T>> forward(Block<T>& state) const {
    std::vector<Block<T>> outputs(in_.queries.size(), Block<T>(in_.count(), in_.value.columns));
    for (Index t = 0; t < in_.count(); ++t) {
      state = step(t, std::move(state)).state;
      for (std::size_t g = 0; g < outputs.size(); ++g)
        outputs[g].add(t, 0, product(in_.queries[g].cut(t) * scale_, state));
    }
    return outputs;
  }

  /// `state` is that before the steps. Takes `grad_state` from after them to before them.
  Steps<T> backward(const Block<T>& state, const std::vector<Block<T>>& grad_outputs,
                    Block<T>& grad_state) const {
    std::vector<Step> tape;
    tape.reserve(in_.count());
    for (Index t = 0; t < in_.count(); ++t) tape.push_back(step(t, t == 0 ? state : tape.back().state));
    Steps<T> grad = in_.zeros();
    for (Index t = in_.count() - 1; t >= 0; --t) {
      const Step& now = tape[t];
      for (std::size_t g = 0; g < grad_outputs.size(); ++g) {
        const Block<T> upstream = grad_outputs[g].cut(t);
        grad.queries[g].add(t, 0, transposed(row_sums(now.state * upstream)) * scale_);
        grad_state.add(0, 0, product(transposed(in_.queries[g].cut(t) * scale_), upstream));
      }
      const Block<T> key = in_.key.cut(t);
      Block<T> grad_value = product(key, grad_state);
      grad.key.add(t, 0, transposed(row_sums(grad_state * now.update)));
      if (in_.has_beta()) {
        grad.beta.add(t, 0, row_sums(grad_value * now.error));
        grad_value = grad_value * in_.beta(t, 0);
        grad.key.add(t, 0, transposed(row_sums(now.decayed * grad_value)) * T{-1});
        grad_state = std::move(grad_state) - product(transposed(key), grad_value);
      }
      grad.value.add(t, 0, grad_value);
      grad.decay.add(t, 0, in_.per_decay(transposed(row_sums(grad_state * now.decayed))));
      grad_state = std::move(grad_state) * kept(t);
    }
    return grad;
  }

 private:
  struct Step {
    Block<T> decayed, error, update, state;
  };

  Block<T> kept(Index t) const {
    return transposed(mapped(in_.decay.cut(t), [](T x) { return std::exp(x); }));
  }

  Step step(Index t, Block<T> previous) const {
    const bool late = bug_ == Bug::decay_after_update;
    const Block<T> key = in_.key.cut(t);
    Step now{.decayed = late ? std::move(previous) : std::move(previous) * kept(t),
             .update = in_.value.cut(t)};
    if (in_.has_beta()) {
      now.error = now.update - product(key, now.decayed);
      now.update = now.error * in_.beta(t, 0);
    }
    now.state = product(transposed(key), now.update) + now.decayed;
    if (late) now.state = now.state * kept(t);
    return now;
  }

  Bug bug_;
  T scale_;
  const Steps<T>& in_;
};

}  // namespace seqparity::selftest::attention
