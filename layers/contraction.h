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
    loops_.empty() ? visit(Index{0}, Index{0}, Index{0}) : walk(0, {}, visit);
  }

 private:
  using Positions = std::array<Index, 3>;
  struct Loop {
    Index size;
    Positions strides;
  };

  template <class Visit>
  void walk(std::size_t depth, Positions at, const Visit& visit) const {
    const auto [size, strides] = loops_[depth];
    const bool innermost = depth + 1 == loops_.size();
    for (Index i = 0; i < size; ++i, at = {at[0] + strides[0], at[1] + strides[1], at[2] + strides[2]})
      innermost ? visit(at[0], at[1], at[2]) : walk(depth + 1, at, visit);
  }

  std::array<std::string, 3> axes_;
  std::vector<Loop> loops_;  ///< The outermost first, and none of size 1.
};

}  // namespace seqparity
