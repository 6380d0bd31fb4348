// stream_bench [all|tuned]: times cpu::Stream beside a cell of fixed size in Eigen, and prints a Markdown
// table.

#include "optimized/cpu/stream.h"

#include <cmath>
#include <cstdio>

#include "eigen_cell.h"
#include "worker.h"

namespace seqparity::bench {
namespace {

constexpr Index kBlock = 64, kSteps = 4 * kBlock;

/// Seconds a step.
struct Times {
  double eigen = 1, single = 1, block = 1;
};

cpu::Stream<float> stream_on(Index gates, CellShape shape, const std::vector<float>& weights) {
  const Index width = shape.width, columns = gates * width;
  const Matrix<const float> all(weights.data(), shape.inputs + width + 1, columns);
  const Matrix<const float> input_weight = all.slice(0, shape.inputs),
                            weight = all.slice(shape.inputs, width);
  const Vector<const float> bias(all.row(shape.inputs + width), columns);
  if (gates == 4)
    return cpu::Stream(Lstm<float>{.input_weight = input_weight, .weight = weight, .bias = bias});
  std::vector<float> flat(weight.size());
  for (Index row = 0; row < width; ++row) {
    std::copy_n(weight.row(row), 2 * width, &flat[row * 2 * width]);
    std::copy_n(weight.row(row) + 2 * width, width, &flat[(2 * width + row) * width]);
  }
  Gru<float> gru = {
      .input_weight = input_weight, .bias = bias, .origin_mode = true, .linear_before_reset = true};
  use_flat_weight(gru, flat.data(), width);
  return cpu::Stream(gru);
}

/// Lets the three take turns, and keeps the best of each.
void race(Index gates, CellShape shape, Times& best) {
  std::vector<float> weights((shape.inputs + shape.width + 1) * gates * shape.width);
  std::vector<float> input(kSteps * shape.inputs), output(kBlock * shape.width);
  fill_uniform(weights, 1 / std::sqrt(static_cast<float>(shape.width)));
  fill_uniform(input, 1);
  const Matrix<const float> rows(input.data(), kSteps, shape.inputs);
  const CellStep eigen = eigen_cell(gates, shape, weights.data());
  cpu::Stream<float> stream = stream_on(gates, shape, weights);
  for (Index step = 0; step < kSteps; ++step) {
    const float* theirs = eigen(rows.row(step));
    for (const float ours : stream.step({rows.row(step), rows.row(step + 1)})) {
      if (!(std::abs(ours - *theirs++) < 1e-4F)) throw Error("the two cells do not compute the same");
    }
  }

  const auto time = [](double& shortest, Index stride, const auto& call) {
    const auto run = [&] {
      for (Index step = 0; step < kSteps; step += stride) call(step);
    };
    shortest = std::min(shortest, shortest_run(run, 0.002) / kSteps);
  };
  for (int turn = 0; turn < 3; ++turn) {
    time(best.eigen, 1, [&](Index step) { eigen(rows.row(step)); });
    time(best.single, 1, [&](Index step) { stream.step({rows.row(step), rows.row(step + 1)}); });
    time(best.block, kBlock,
         [&](Index step) { stream.steps(rows.slice(step, kBlock), {output.data(), kBlock, shape.width}); });
  }
}

void compare(bool held_out) {
  struct Row {
    Index gates;
    CellShape shape;
    Times best;
  };
  std::vector<Row> rows;
  for (const CellShape& shape : kCellShapes) {
    if (shape.held_out == held_out) rows.insert(rows.end(), {{3, shape}, {4, shape}});
  }
  // Rounds are the outer loop, so that a disturbance spoils no shape's every turn.
  for (int round = 0; round < 12; ++round) {
    for (Row& row : rows) race(row.gates, row.shape, row.best);
  }

  std::printf(
      "\n| %s | Eigen, ns a step | step() | Speed-up | steps() | Speed-up |\n|---|---|---|---|---|---|\n",
      held_out ? "Held out" : "Tuned on");
  double single = 1, block = 1;
  for (const auto& [gates, shape, best] : rows) {
    std::printf("| %s %d, %d | %.0f | %.0f | %.2f | %.0f | %.2f |\n", gates == 3 ? "gru" : "lstm",
                static_cast<int>(shape.inputs), static_cast<int>(shape.width), best.eigen * 1e9,
                best.single * 1e9, best.eigen / best.single, best.block * 1e9, best.eigen / best.block);
    single *= best.eigen / best.single;
    block *= best.eigen / best.block;
  }
  const double root = 1 / static_cast<double>(rows.size());
  std::printf("| Geometric mean | | | %.2f | | %.2f |\n", std::pow(single, root), std::pow(block, root));
}

}  // namespace
}  // namespace seqparity::bench

int main(int count, char** words) try {
  seqparity::bench::compare(false);
  if (count < 2 || std::string(words[1]) != "tuned") seqparity::bench::compare(true);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
