#include "oracle/activation.h"
#include "oracle/recurrence.h"

namespace seqparity::oracle {
namespace {

class SeqConcatBound {
 public:
  explicit SeqConcatBound(Derivation& derivation)
      : derivation_(derivation),
        rules_(derivation.rules),
        activation_(derivation.subject.attributes.activation),
        width_(derivation.sizes['D']) {
    for (Index s = 0; s < derivation.sizes['N']; ++s) {
      const Index first = std::ssize(origins_);
      for (const int side : {0, 1}) {
        const Offsets offsets = derivation.subject.find(std::string(kSides.at(side)) + "_offsets")->indices();
        for (Index row = offsets[s]; row < offsets[s + 1]; ++row) origins_.push_back({side, row});
      }
      if (activation_ == Activation::sequence_softmax)
        groups_.push_back({first, std::ssize(origins_) - first});
    }
    for (Index row = 0; activation_ == Activation::softmax && row < rows(); ++row)
      groups_.push_back({row * width_, width_});
    x_ = y_ = Balls(rows(), width_);
  }

  void forward() {
    const std::array<Source, 2> sides = {derivation_.input(kSides[0]), derivation_.input(kSides[1])};
    const Case& subject = derivation_.subject;
    const std::array<const Tensor*, 2> tensors = {subject.find(kSides[0]), subject.find(kSides[1])};
    const Source bias = derivation_.input("bias");
    for (Index row = 0; row < rows(); ++row) {
      for (Index j = 0; j < width_; ++j) {
        const Index at = origins_[row].row * width_ + j;
        const Ball x = sides.at(origins_[row].side)[at];
        // A lone addition is correctly rounded, however much cancels.
        x_(row, j) = bias[j].mag() != 0 ? rules_.stored(x + bias[j]) : x;
        const double value = element(*tensors.at(origins_[row].side), at);
        if (std::isinf(value) && bias[j].finite()) x_(row, j) = {value, 0};
        if (!is_softmax()) y_(row, j) = activated(rules_, activation_, x_(row, j));
      }
    }
    for (const auto [first, size] : groups_)
      softmax(rules_, {x_.row(0) + first, x_.row(0) + first + size}, y_.row(0) + first);

    Balls* output = derivation_.balls("output");
    if (output == nullptr) return;
    *output = y_;

    if (bias || activation_ != Activation::identity || subject.dtype != rules_.contract().storage) return;

    for (Index row = 0; row < rows(); ++row) {
      for (Index j = 0; j < width_; ++j) {
        (*output)(row, j) = {tensors.at(origins_[row].side)->get(origins_[row].row * width_ + j), 0};
      }
    }
  }

  void backward() {
    const Balls upstream = derivation_.input("grad_output").matrix(rows(), width_);
    Balls dx(rows(), width_);
    for (Index at = 0; !is_softmax() && at < rows() * width_; ++at) {
      dx.cells()[at] =
          activation_gradient(rules_, activation_, x_.cells()[at], y_.cells()[at], upstream.cells()[at]);
    }
    // A softmax's gradients sum to zero, so that of a softmax over one value is zero.
    std::vector<double> cancelled(rows());
    for (const auto [first, size] : groups_) {
      softmax_gradient(rules_, {y_.row(0) + first, y_.row(0) + first + size}, upstream.row(0) + first,
                       dx.row(0) + first);
      if (size == 1) cancelled[first] = upstream.cells()[first].mag();
    }

    for (const int side : {0, 1}) bound_side(side, dx, cancelled);
    RowSum bias(derivation_, "grad_bias");
    double weighted = 0;
    for (Index at = 0; at < rows() * width_; ++at) {
      bias.add(at % width_, dx.cells()[at]);
      weighted += std::abs(y_.cells()[at].mid * upstream.cells()[at].mid);
    }
    bias.finish(1);
    // At width 1 the bias shifts all of a softmax's values alike.
    if (Bound* bound = derivation_.bound("grad_bias"); bound != nullptr && is_softmax() && width_ == 1) {
      bound->cancelled = {weighted};
    }
  }

 private:
  static constexpr std::array<const char*, 2> kSides = {"left", "right"};

  struct Origin {
    int side;
    Index row;
  };
  struct Group {
    Index first, size;
  };

  Index rows() const { return std::ssize(origins_); }
  bool is_softmax() const {
    return activation_ == Activation::softmax || activation_ == Activation::sequence_softmax;
  }

  void bound_side(int side, const Balls& dx, const std::vector<double>& cancelled) {
    const std::string name = std::string("grad_") + kSides.at(side);
    Bound* bound = derivation_.bound(name);
    if (bound == nullptr) return;
    const Source initial = derivation_.initial(name);
    for (Index row = 0; row < rows(); ++row) {
      if (origins_[row].side != side) continue;
      const Index own = origins_[row].row;
      for (Index j = 0; j < width_; ++j)
        bound->balls(own, j) = derivation_.accumulated(dx(row, j), initial[own * width_ + j]);
      bound->cancelled.push_back(cancelled[row]);
    }
  }

  Derivation& derivation_;
  const Rules& rules_;
  Activation activation_;
  Index width_;
  std::vector<Origin> origins_;  ///< Of each output row.
  std::vector<Group> groups_;    ///< The runs of output elements that one softmax covers.
  Balls x_, y_;
};

}  // namespace

void derive_seq_concat(Derivation& derivation) {
  SeqConcatBound bound(derivation);
  bound.forward();
  if (derivation.start_backward()) bound.backward();
}

}  // namespace seqparity::oracle
