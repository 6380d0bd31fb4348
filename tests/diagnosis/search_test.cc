#include <gmock/gmock.h>
#include <cmath>

#include "diagnosis/diagnosis.h"
#include "layers/all.h"
#include "oracle/judge.h"
#include "reference/backend.h"
#include "tests/drawn.h"

namespace seqparity {
namespace {

/// A GRU in loops of its own, with room for slips.
struct SlippingGru {
  std::function<double(double u, double previous, double candidate)> blend =
      [](double u, double previous, double candidate) { return (1 - u) * previous + u * candidate; };
  std::function<double(double)> tanh = [](double x) { return std::tanh(x); };
  double update_offset = 0;
  bool in_place = false;

  Result run(const Case& subject) const {
    const Index width = validate(subject)['D'];
    const auto at = [&](const char* name, Index row, Index column) {
      return subject.find(name)->get(row * subject.find(name)->columns() + column);
    };
    const Offsets offsets = subject.find("offsets")->indices();
    Tensor hidden(subject.dtype, {offsets[offsets.size() - 1], width});
    for (Index s = 0; s + 1 < offsets.size(); ++s) {
      std::vector<double> h(width);
      for (Index j = 0; j < width; ++j) h[j] = at("h0", s, j);
      for (Index row = offsets[s]; row < offsets[s + 1]; ++row) {
        std::vector<double> gates(2 * width), previous = h;
        for (Index j = 0; j < 2 * width; ++j) {
          double sum = at("input", row, j) + at("bias", 0, j) + (j < width ? update_offset : 0);
          for (Index k = 0; k < width; ++k) sum += h[k] * at("gate_weight", k, j);
          gates[j] = 1 / (1 + std::exp(-sum));
        }
        for (Index j = 0; j < width; ++j) {
          double sum = at("input", row, 2 * width + j) + at("bias", 0, 2 * width + j);
          for (Index k = 0; k < width; ++k)
            sum += gates[width + k] * (in_place ? h : previous)[k] * at("state_weight", k, j);
          hidden.set(row * width + j, h[j] = blend(gates[j], previous[j], tanh(sum)));
        }
      }
    }
    return {{"hidden", hidden}};
  }
};

Explanation explained(const Case& subject, const Result& result) {
  const Contract contract = contract_for(subject);
  return explain_alone(
             {subject, result, contract, judge(subject, result, contract), Vocabulary(*subject.layer)})
      .value_or(Explanation());
}

/// A large case is searched on a sample.
class SearchAtWidth : public testing::TestWithParam<const char*> {
 protected:
  Case subject = drawn(gru_layer(), DType::float32, {{"width", GetParam()}}, {3, 9, 0, 4, 2});
};

TEST_P(SearchAtWidth, PrintsTheWrongEquationBesideTheRightOne) {
  const SlippingGru kernel{
      .blend = [](double u, double, double candidate) { return (1 - u) * 0 + u * candidate; }};
  const Explanation found = explained(subject, kernel.run(subject));
  EXPECT_EQ(found.id, "formula:hidden");
  EXPECT_EQ(found.words,
            "it computes hidden = update * candidate; expected: hidden = (1 - update) * previous hidden + "
            "update * candidate");
}

TEST_P(SearchAtWidth, FitsAConstant) {
  const Explanation found = explained(subject, SlippingGru{.update_offset = -1.5}.run(subject));
  EXPECT_EQ(found.site, "update");
  EXPECT_THAT(found.words, testing::HasSubstr("-1.5"));
}

TEST_P(SearchAtWidth, SeesAStateThatIsOverwrittenInPlace) {
  EXPECT_EQ(explained(subject, SlippingGru{.in_place = true}.run(subject)).id, "state_in_place");
}

TEST_P(SearchAtWidth, DoesNotTakeATableForTf32) {
  const SlippingGru kernel{.tanh = [](double x) { return std::tanh(std::round(x * 4096) / 4096); }};
  const Explanation found = explained(subject, kernel.run(subject));
  EXPECT_EQ(found.id, "activation_error");
  EXPECT_THAT(found.words, testing::Not(testing::HasSubstr("tf32")));
}

TEST_P(SearchAtWidth, NamesNoCauseForWhatIsNoSingleEdit) {
  const SlippingGru kernel{.tanh = [](double x) { return std::sin(x); }};
  EXPECT_EQ(explained(subject, kernel.run(subject)).id, "");
}

TEST_P(SearchAtWidth, FindsASlipInBackward) {
  // The reset gate's gradient, of all that is returned, has the wrong sign.
  subject = drawn(gru_layer(), DType::float32, {{"width", GetParam()}}, {1, 1, 1, 1, 1, 1});
  subject.wanted = {"hidden", "grad_input"};
  Result result = run_directly(reference::backend(), subject);
  Tensor& gradient = result.at("grad_input");
  for (Index at = 0; at < gradient.size(); ++at) {
    if (at % gradient.columns() / (gradient.columns() / 3) == 1) gradient.set(at, -gradient.get(at));
  }
  const Explanation found = explained(subject, result);
  EXPECT_EQ(found.id, "formula:reset");
  EXPECT_THAT(found.words, testing::HasSubstr("-1 * "));
}

INSTANTIATE_TEST_SUITE_P(SmallAndLarge, SearchAtWidth, testing::Values("5", "48"));

}  // namespace

}  // namespace seqparity
