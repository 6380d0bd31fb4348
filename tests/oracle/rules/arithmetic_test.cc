// The rules for inputs, anchors, formulas, sums and matrix products, and for what a visible value implies.

#include "oracle/product.h"
#include "tests/oracle/rules/property.h"

namespace seqparity::simulated {
namespace {

using oracle::Sum;

TEST(Input, MayBeRoundedToTheStorageTypeOrReadAsZero) {
  for_every_contract(40, 120, [](Draw& draw) {
    const double value = draw.number() * (draw.coin() ? 1 : uniform(draw.random, 0.5, 1));
    const Tensor tensor(DType::float64, {1}, {value});
    draw.expect_stays_inside(draw.input(value), oracle::Source(draw.rules, &tensor)[0]);
  });
}

TEST(Anchor, HoldsWhatTheKernelWentOnWith) {
  for_every_contract(40, 120, [](Draw& draw) {
    const Value held = draw.anywhere_in({draw.number(), 0});
    const Value seen = draw.stored(held);
    draw.run_each_way(seen, [&] {
      const Tensor tensor(DType::float64, {1}, {draw.computation.value(seen.step)});
      const Ball anchor = oracle::Source(draw.rules, &tensor).anchor(0);
      draw.expect_is_inside(held, anchor);
      draw.expect_is_inside(seen, anchor);
    });
  });
}

TEST(Store, MayHappenOrNot) {
  for_every_contract(40, 120, [](Draw& draw) {
    const Both x = draw.around(draw.number());
    draw.expect_stays_inside(x.value, draw.rules.stored(x.ball));
    draw.expect_stays_inside(draw.stored(x.value), draw.rules.stored(x.ball));
  });
}

TEST(Operand, MayChangeAsTheContractSays) {
  for_every_contract(40, 40, [](Draw& draw) {
    const Both x = draw.around(draw.number());
    draw.expect_stays_inside(draw.operand(x.value), draw.rules.as_operand(x.ball));
  });
}

TEST(Between, HoldsBothEndsDespiteTheJudgesRounding) {
  for_every_contract(20, 0, [](Draw& draw) {
    const double low = uniform(draw.random, -2, 2) / 3;
    const double high = low + std::exp2(uniform(draw.random, -53, 1));
    for (const double end : {low, high}) draw.expect_stays_inside(draw.exact(end), Ball::between(low, high));
  });
}

TEST(Formula, CoversEveryFactoringThatKeepsToItsCount) {
  for_every_contract(60, 200, [](Draw& draw) {
    const Both first = draw.around(draw.number());
    oracle::Formula formula = first.ball;
    Factors factors = {just(first.value)};
    int monomials = 1;
    for (int more = 1 + draw.below(3); more > 0; --more) {
      const Both a = draw.around(draw.number()), b = draw.around(draw.number());
      const int shape = monomials < 4 ? draw.below(3) : 0;
      formula = formula * (shape == 0   ? oracle::Formula(a.ball)
                           : shape == 1 ? one_minus(a.ball)
                                        : a.ball - b.ball);
      factors.push_back(shape == 0   ? just(a.value)
                        : shape == 1 ? complement(a.value)
                                     : difference(a.value, b.value));
      monomials *= shape == 0 ? 1 : 2;
    }
    const int roundings = static_cast<int>(factors.size()) - 1 + monomials - 1;
    draw.expect_stays_inside(draw.formula(factors), draw.rules.rounded(formula, roundings));
  });
}

/// Makes `count` numbers. Of one sign, and with the largest first, every partial sum is nearly the total.
std::vector<double> addends(Draw& draw, int count) {
  const bool worst = !draw.extreme && draw.coin();
  const bool underflowing = draw.extreme && draw.coin();
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = worst          ? draw.storable(uniform(draw.random, 1, 2) / (i == 0 ? 1 : 64))
                : underflowing ? draw.storable(uniform(draw.random, -3, 3) * draw.contract.tiny)
                               : draw.number() * std::min(draw.below(5), 1);
  }
  return values;
}

TEST(Sum, CoversEveryOrderAndEveryNarrowStore) {
  for_every_contract(40, 40, [](Draw& draw) {
    const bool exact = draw.coin();
    Sum sum;
    Addends held;
    for (const double mid : addends(draw, 1 + draw.below(24))) {
      const Both term = exact ? Both{draw.rules.given(mid), draw.input(mid)} : draw.around(mid);
      draw.rules.add(sum, term.ball);
      held.terms.push_back(term.value);
    }
    draw.expect_stays_inside(draw.sum(held), draw.rules.total(sum));
    store_only_the_total(sum);
    draw.expect_stays_inside(draw.reduction(held), draw.rules.total(sum));
  });
}

TEST(Sum, AFaintTermNeedNotBeCounted) {
  for_every_contract(20, 0, [](Draw& draw) {
    const oracle::Derivation derivation = derivation_under(draw.contract);
    const Both faint = draw.anywhere({0, 8 * draw.contract.tiny});
    // So large that its rounding could exceed the faint term.
    const double large = draw.storable(draw.number() * 256 * draw.contract.tiny / draw.contract.elem);
    Sum sum;
    draw.rules.add(sum, faint.ball);
    draw.rules.add(sum, {large, 0});
    ASSERT_EQ(sum.count, 1);
    const Value total = draw.sum({{draw.exact(large), faint.value}});
    draw.expect_stays_inside(total, draw.rules.total(sum));
    draw.expect_stays_inside(total, derivation.accumulated(faint.ball, {large, 0}));

    oracle::Balls left(1, 1), right(1, 1);
    left(0, 0) = faint.ball;
    right(0, 0) = {1, 0};
    sum = {};
    oracle::Product(draw.rules, {draw.rules, left}, {draw.rules, right}).add_to(sum, 0, 0);
    draw.rules.add(sum, {large, 0});
    draw.expect_stays_inside(total, draw.rules.total(sum));
  });
}

TEST(Sum, AGradientMayBeAddedToItsBuffer) {
  for_every_contract(30, 60, [](Draw& draw) {
    const Both gradient = draw.around(draw.number());
    const double before = draw.number();
    draw.expect_stays_inside(
        draw.accumulated(gradient.value, draw.input(before)),
        derivation_under(draw.contract).accumulated(gradient.ball, draw.rules.given(before)));
  });
}

TEST(Sum, ABufferMayBeStoredAfterEachGroupOfRows) {
  for_every_contract(20, 20, [](Draw& draw) {
    const int stores = 1 + draw.below(16), rows = 1 + draw.below(2);
    const std::vector<double> values = addends(draw, stores * rows);
    const double before = draw.coin() ? draw.number() / 16 : 0;
    Sum sum;
    Value buffer = draw.input(before);
    for (int store = 0; store < stores; ++store) {
      Addends group;
      for (int row = 0; row < rows; ++row) {
        draw.rules.add(sum, draw.rules.given(values[store * rows + row]));
        group.terms.push_back(draw.input(values[store * rows + row]));
      }
      buffer = draw.accumulated(buffer, draw.reduction(group));
    }
    const Tensor initial(DType::float64, {1}, {before});
    draw.expect_stays_inside(
        buffer, derivation_under(draw.contract).summed(sum, oracle::Source(draw.rules, &initial)[0], stores));
  });
}

/// A matrix as the rules bound it and as the kernel holds it.
struct Matrix {
  Matrix(Index rows, Index columns, bool is_transposed, const std::function<Both(Index, Index)>& make)
      : balls(is_transposed ? columns : rows, is_transposed ? rows : columns), values(rows, columns) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < columns; ++j) {
        const Both element = make(i, j);
        (is_transposed ? balls(j, i) : balls(i, j)) = element.ball;
        values(i, j) = element.value;
      }
    }
  }

  oracle::Balls balls;
  oracle::Grid<Value> values;  ///< Never transposed.
};

TEST(MatrixProduct, CoversEveryOrderInSlicesOrWholeAndTransposedOrNot) {
  using oracle::Transposed;
  for_every_contract(30, 40, [](Draw& draw) {
    const auto transposed = static_cast<Transposed>(draw.below(3));
    const Index i = draw.below(2), j = draw.below(2);
    const bool exact = draw.coin(), underflowing = draw.extreme && draw.coin();
    const auto element = [&](double mid) {
      return exact ? Both{draw.rules.given(mid), draw.input(mid)} : draw.around(mid);
    };
    const auto nearly_root_of_tiny = [&] { return draw.storable(0.95 * std::sqrt(draw.contract.tiny)); };

    oracle::Product product(draw.rules, 2, 2);
    Dot dot;
    for (int slices = 1 + draw.below(2); slices > 0; --slices) {
      const std::vector<double> sizes = addends(draw, 1 + draw.below(10));
      const Index inner = std::ssize(sizes);
      const Matrix left(2, inner, transposed == Transposed::left, [&](Index row, Index k) {
        return element(underflowing ? nearly_root_of_tiny() : row == i ? sizes[k] : draw.number());
      });
      const Matrix right(inner, 2, transposed == Transposed::right, [&](Index, Index) {
        return element(underflowing ? nearly_root_of_tiny() : std::abs(draw.number()));
      });
      product.add({draw.rules, left.balls}, {draw.rules, right.balls}, transposed);
      for (Index k = 0; k < inner; ++k) dot.emplace_back(left.values(i, k), right.values(k, j));
    }
    const Both bias = element(draw.coin() ? draw.number() : 0);
    Sum sum;
    product.add_to(sum, i, j);
    draw.rules.add(sum, bias.ball);
    draw.expect_stays_inside(draw.sum({{bias.value}, {dot}}), draw.rules.total(sum));
  });
}

// It claims nothing about errors that conspire, so the roundings are real ones.
TEST(LikelyBound, HoldsRoundingToNearestOnRandomDataAndIsNoWiderThanTheWorstCase) {
  for_every_contract(
      24, 0,
      [](Draw& draw) {
        const Rules likely(draw.contract, true);
        const Index inner = Index{2} << draw.below(8);
        const double low = draw.coin() ? -1 : 0;
        const auto element = [&](Index, Index) {
          const double mid = draw.storable(uniform(draw.random, low, 1));
          return Both{{mid, 0}, draw.exact(mid)};
        };
        const auto anchor = [&](Index, Index) {
          const double held = uniform(draw.random, low, 1);
          return Both{likely.stored({draw.storable(held), 0}), draw.exact(held)};
        };
        const Matrix left = draw.coin() ? Matrix(1, inner, false, anchor) : Matrix(1, inner, false, element);
        const Matrix right(inner, 1, false, element);
        Addends held{{}, {Dot()}};
        for (Index k = 0; k < inner; ++k)
          held.products[0].emplace_back(left.values(0, k), right.values(k, 0));
        const auto bound = [&](const Rules& rules) {
          Sum sum;
          oracle::Product(rules, {rules, left.balls}, {rules, right.balls}).add_to(sum, 0, 0);
          return rules.total(sum);
        };
        const Value total = draw.sum(held);
        draw.computation.run(Errors::nearest, draw.random);
        draw.expect_is_inside(total, bound(likely));
        EXPECT_LE(bound(likely).rad, bound(draw.rules).rad);
      },
      0.02);
}

TEST(Overflow, LeavesNothingKnownIfAnyOrderReachesIt) {
  for (const Contract& contract : standard_contracts()) {
    const Rules rules(contract, false);
    const Ball large{0.6 * contract.huge, 0}, minus_large{-large.mid, 0};
    Sum sum;
    for (const Ball& term : {large, minus_large, large}) rules.add(sum, term);
    EXPECT_TRUE(rules.stored(large).finite()) << contract.name;
    EXPECT_FALSE(rules.total(sum).finite()) << contract.name;
    EXPECT_FALSE(rules.rounded(Ball{0.125, 0} * large * Ball{4, 0}, 2).finite()) << contract.name;
    EXPECT_FALSE(rules.rounded(Ball{} * large * Ball{4, 0}, 2).finite()) << contract.name;
    EXPECT_FALSE(rules.stored({large.mid, large.mid}).finite()) << contract.name;
  }
}

TEST(Overflow, ADifferenceMayCauseItBeforeASmallFactorComes) {
  Draw draw(parse_contract("float16-eager"), 1, false);
  const Ball dh{200, 0}, c{200, 0}, previous{-200, 0};
  for (const Ball& slope : {Ball{0.125, 0}, Ball{}}) {
    const Value gradient =
        draw.exact(dh.mid) * (draw.exact(c.mid) - draw.exact(previous.mid)) * draw.exact(slope.mid);
    draw.computation.run(Errors::nearest, draw.random);
    ASSERT_FALSE(std::isfinite(draw.computation.value(gradient.step)));
    EXPECT_FALSE(draw.rules.rounded(dh * (c - previous) * slope, 3).finite());
  }
}

TEST(Quotient, HoldsTheHiddenFactorOfAVisibleProduct) {
  for_every_contract(50, 80, [](Draw& draw) {
    const Both z = draw.anywhere({draw.number(), 0}), a = draw.around(draw.number()),
               b = draw.around(draw.number());
    const Ball carried{z.ball.mid * 1.005, z.ball.mag() / 100};
    const Value product = draw.formula({just(z.value), just(a.value), complement(b.value)});
    const Value seen = draw.stored(product);
    draw.run_each_way(seen, [&] {
      const Ball anchor = draw.rules.stored(draw.rules.given(draw.computation.value(seen.step)));
      const Ball implied = draw.rules.quotient(carried, a.ball * one_minus(b.ball), anchor, 3);
      draw.expect_is_inside(z.value, implied, "implied");
      draw.expect_is_inside(z.value, draw.rules.narrowed(carried, implied), "narrowed");
    });
  });
}

TEST(Preimage, HoldsTheArgumentOfAVisibleActivation) {
  for_every_contract(40, 20, [](Draw& draw) {
    const auto activation = static_cast<Activation>(draw.below(4));
    const Value x = draw.exact(draw.number() * (1 + draw.below(4)));
    const Value y = draw.activate(activation, x);
    draw.run_each_way(y, [&] {
      const double seen = draw.computation.value(y.step);
      // Rounding to nearest is within u of its result too, and the simulated store only within u / (1 - u).
      const double second_order = 2 * draw.contract.elem * draw.contract.elem;
      draw.expect_is_inside(
          x, draw.rules.preimage(activation, {seen, (oracle::kOwn + second_order) * std::abs(seen)}));
    });
  });
}

TEST(Narrowed, HoldsWhatBothBallsHoldAndItsStore) {
  for_every_contract(40, 40, [](Draw& draw) {
    const double value = draw.number();
    const auto ball_with_it_at_an_end = [&] {
      const double mid = value * uniform(draw.random, 0.6, 1.9);
      return Ball{mid, std::abs(mid - value)};
    };
    const Ball carried = ball_with_it_at_an_end(), implied = ball_with_it_at_an_end();
    draw.expect_stays_inside(draw.stored(draw.exact(value)), draw.rules.narrowed(carried, implied));
  });
}

}  // namespace
}  // namespace seqparity::simulated
