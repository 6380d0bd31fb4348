// Allowances that are promised, or that are over twice what any kernel needs. No evaluation can hold these to
// their size, so they are compared with the figures that docs/verdicts.md states.

#include "oracle/rules/property.h"
#include "seqparity/oracle/activation.h"

namespace seqparity::simulated {
namespace {

/// To first order, in the contract's storage roundoffs.
void expect_radius(const Rules& rules, const Ball& ball, double roundoffs) {
  EXPECT_NEAR(ball.rad / rules.contract().elem, roundoffs, roundoffs / 200);
}

const Rules& in_float32() {
  static const Rules rules(parse_contract("float32"), false);
  return rules;
}

oracle::Sum sum_of(const Rules& rules, const std::vector<double>& terms) {
  oracle::Sum sum;
  for (const double term : terms) rules.add(sum, {term, 0});
  return sum;
}

TEST(Stated, TheContracts) {
  const auto expect = [](const char* name, int sums, int storage, double operand, int activation) {
    const Contract contract = parse_contract(name);
    EXPECT_EQ(contract.acc, std::exp2(sums)) << name;
    EXPECT_EQ(contract.elem, std::exp2(storage)) << name;
    EXPECT_EQ(contract.operand, operand) << name;
    EXPECT_EQ(contract.act, 16 * std::exp2(activation)) << name;
  };
  expect("float32", -24, -24, 0, -24);
  expect("float64", -53, -53, 0, -53);
  expect("tf32", -23, -24, 0x1p-10, -24);
  for (const char* name : {"float16", "float16-eager"}) expect(name, -23, -11, 0, -24);
  for (const char* name : {"bfloat16", "bfloat16-eager"}) expect(name, -23, -8, 0, -24);
}

TEST(Stated, ASumHasTwoRoundingsToSpare) {
  const Rules& rules = in_float32();
  expect_radius(rules, rules.total(sum_of(rules, {1, 0, -2, 4})), (3 + 2) * 7);
}

TEST(Stated, TheLikelyBoundIsFourRootSumSquares) {
  const Rules rules(parse_contract("float32"), true);
  expect_radius(rules, rules.total(sum_of(rules, std::vector(98, 1.0))),
                4 * std::sqrt((98 + 2) * (98 * 98 + 98)));
}

}  // namespace
}  // namespace seqparity::simulated
