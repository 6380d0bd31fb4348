#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/view.h"

namespace seqparity {

/// A product of two arrays that each lie in one row, in Einstein's notation: "HK,HKV->HV" multiplies each of
/// H vectors by its own matrix. A letter that the result lacks is summed over.
class Contraction {
 public:
  Contraction() = default;
  Contraction(std::string_view subscripts, const std::function<Index(char)>& size_of);

  /// Slots 0 and 1 are the operands, and 2 is the result.
  const std::string& axes(int slot) const { return axes_.at(slot); }
  Index width(int slot) const;
  /// How many terms each element of the result has.
  Index terms() const;
  /// Whether it sums over any axis, even one of size 1.
  bool sums() const;
  /// Whether it only scales one operand by the other, element by element.
  bool only_scales() const;

  /// The one that gives an operand's gradient, from the result's gradient and the other operand.
  Contraction gradient(int slot) const;

  /// Calls visit(a, b, result) with the three positions of each term.
  template <class Visit>
  void for_each_term(const Visit& visit) const {
    const Loop inner = loops_.empty() ? Loop{1, {}} : loops_.back();
    std::array<Index, kMostAxes> counts{};
    Positions at{};
    do {
      for (Index i = 0; i < inner.size; ++i)
        visit(at[0] + i * inner.strides[0], at[1] + i * inner.strides[1], at[2] + i * inner.strides[2]);
    } while (advance(counts, at));
  }

 private:
  static constexpr int kMostAxes = 8;
  using Positions = std::array<Index, 3>;
  struct Loop {
    Index size;
    Positions strides;
  };

  /// Steps the outer loops on. False after their last turn.
  bool advance(std::array<Index, kMostAxes>& counts, Positions& at) const {
    for (Index depth = std::ssize(loops_) - 2; depth >= 0; --depth) {
      const Loop& loop = loops_[depth];
      const bool wraps = ++counts.at(depth) == loop.size;
      for (int slot = 0; slot < 3; ++slot) at[slot] += (wraps ? 1 - loop.size : 1) * loop.strides[slot];
      if (!wraps) return true;
      counts[depth] = 0;
    }
    return false;
  }

  std::array<std::string, 3> axes_;
  std::vector<Loop> loops_;  ///< The outermost first, and none of size 1.
};

}  // namespace seqparity
