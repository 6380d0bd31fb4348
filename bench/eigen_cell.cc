// The peer of stream.cc, in a file of its own, since only it is built with -march=native.

#include "eigen_cell.h"

#define EIGEN_STACK_ALLOCATION_LIMIT 0
#include <Eigen/Core>
#include <memory>

namespace seqparity::bench {
namespace {

template <int kRows, int kColumns = 1>
using Fixed = Eigen::Matrix<float, kRows, kColumns>;

template <class Values>
auto sigmoid(const Values& x) {
  return 1 / (1 + (-x.array()).exp());
}

/// One product over the input, the hidden row and a 1 for the bias.
template <int kInputs, int kWidth>
class LstmCell {
 public:
  explicit LstmCell(const float* weights) : weight_(weights) { joined_[kInputs + kWidth] = 1; }

  const float* step(const float* input) {
    joined_.template head<kInputs>() = Eigen::Map<const Fixed<kInputs>>(input);
    sums_.noalias() = weight_ * joined_;
    gates_ = sigmoid(sums_.template tail<3 * kWidth>());
    cell_ = gates_.template segment<kWidth>(kWidth).array() * cell_.array() +
            gates_.template head<kWidth>().array() * sums_.template head<kWidth>().array().tanh();
    joined_.template segment<kWidth>(kInputs) = gates_.template tail<kWidth>().array() * cell_.array().tanh();
    return &joined_[kInputs];
  }

 private:
  Fixed<4 * kWidth, kInputs + kWidth + 1> weight_;
  alignas(64) Fixed<kInputs + kWidth + 1> joined_ = Fixed<kInputs + kWidth + 1>::Zero();
  alignas(64) Fixed<4 * kWidth> sums_;
  alignas(64) Fixed<3 * kWidth> gates_;
  alignas(64) Fixed<kWidth> cell_ = Fixed<kWidth>::Zero();
};

template <int kInputs, int kWidth>
class GruCell {
 public:
  explicit GruCell(const float* weights)
      : input_weight_(weights),
        weight_(weights + input_weight_.size()),
        bias_(weights + input_weight_.size() + weight_.size()) {}

  const float* step(const float* input) {
    from_input_ = bias_;
    from_input_.noalias() += input_weight_ * Eigen::Map<const Fixed<kInputs>>(input);
    sums_.noalias() = weight_ * hidden_;
    gates_ = sigmoid(from_input_.template head<2 * kWidth>() + sums_.template head<2 * kWidth>());
    candidate_ = (from_input_.template tail<kWidth>().array() +
                  gates_.template tail<kWidth>().array() * sums_.template tail<kWidth>().array())
                     .tanh();
    hidden_ = candidate_ + gates_.template head<kWidth>().cwiseProduct(hidden_ - candidate_);
    return hidden_.data();
  }

 private:
  alignas(64) Fixed<3 * kWidth, kInputs> input_weight_;
  alignas(64) Fixed<3 * kWidth, kWidth> weight_;
  alignas(64) Fixed<3 * kWidth> bias_;
  alignas(64) Fixed<3 * kWidth> from_input_;
  alignas(64) Fixed<3 * kWidth> sums_;
  alignas(64) Fixed<2 * kWidth> gates_;
  alignas(64) Fixed<kWidth> candidate_;
  alignas(64) Fixed<kWidth> hidden_ = Fixed<kWidth>::Zero();
};

template <class Cell>
CellStep step_of(const float* weights) {
  return [cell = std::shared_ptr<Cell>(new Cell(weights))](const float* input) { return cell->step(input); };
}

template <std::size_t kPlace = 0>
CellStep find_cell(Index gates, CellShape shape, const float* weights) {
  if constexpr (kPlace == std::size(kCellShapes)) {
    return {};
  } else {
    constexpr int kInputs = kCellShapes[kPlace].inputs, kWidth = kCellShapes[kPlace].width;
    if (shape.inputs != kInputs || shape.width != kWidth) return find_cell<kPlace + 1>(gates, shape, weights);
    return gates == 3 ? step_of<GruCell<kInputs, kWidth>>(weights)
                      : step_of<LstmCell<kInputs, kWidth>>(weights);
  }
}

}  // namespace

CellStep eigen_cell(Index gates, CellShape shape, const float* weights) {
  return find_cell(gates, shape, weights);
}

}  // namespace seqparity::bench
