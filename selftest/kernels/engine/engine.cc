#include "selftest/kernels/engine/engine.h"

#include "cases/binding.h"
#include "selftest/kernels/engine/gru.h"
#include "selftest/kernels/engine/lstm.h"
#include "selftest/kernels/engine/outer_product.h"
#include "selftest/kernels/engine/seq_concat.h"

namespace seqparity::selftest {
namespace {

template <class Arguments, class Gradients>
Kernel<Arguments> styled(const Style& style, void (*forward)(const Style&, const Arguments&, Saved*),
                         void (*backward)(const Style&, const Arguments&, const Saved&, const Gradients&)) {
  return {[&style, forward](const Arguments& layer, Saved* saved, const Options&) {
            forward(style, layer, saved);
          },
          [&style, backward](const Arguments& layer, const Saved& saved, const Gradients& gradients,
                             const Options&) { backward(style, layer, saved, gradients); }};
}

template <class T>
void run(const Style& style, const Call& call, bool backward) {
  const Kernels<T> kernels = {
      .gru = styled(style, gru_forward<T>, gru_backward<T>),
      .lstm = styled(style, lstm_forward<T>, lstm_backward<T>),
      .lstm_step = styled(style, lstm_step_forward<T>, lstm_step_backward<T>),
      .seq_concat = styled(style, seq_concat_forward<T>, seq_concat_backward<T>),
      .outer_product = styled(style, outer_product_forward<T>, outer_product_backward<T>),
  };
  backward ? call_backward(kernels, call) : call_forward(kernels, call);
}

}  // namespace

void run_engine(const Style& style, const Call& call, bool backward) {
  call.dtype == DType::float32 ? run<float>(style, call, backward) : run<double>(style, call, backward);
}

}  // namespace seqparity::selftest
