#include "layers/contraction.h"

#include <algorithm>

#include "core/text.h"

namespace seqparity {

Contraction::Contraction(std::string_view subscripts, const std::function<Index(char)>& size_of) {
  const std::size_t comma = subscripts.find(',');
  const std::size_t arrow = subscripts.find("->");
  axes_ = {std::string(subscripts.substr(0, comma)),
           std::string(subscripts.substr(comma + 1, arrow - comma - 1)),
           std::string(subscripts.substr(arrow + 2))};
  // The array with the most axes is walked in its own order.
  std::string letters = *std::max_element(axes_.begin(), axes_.end(),
                                          [](const auto& a, const auto& b) { return a.size() < b.size(); });
  for (const char letter : axes_[0] + axes_[1]) {
    if (!contains(letters, letter)) letters.insert(letters.begin(), letter);
  }
  for (const char letter : letters) {
    Loop loop{size_of(letter), {}};
    for (int slot = 0; slot < 3; ++slot) {
      Index& stride = loop.strides.at(slot);
      for (const char axis : axes(slot)) stride = axis == letter ? 1 : stride * size_of(axis);
    }
    if (loop.size != 1) loops_.push_back(loop);
  }
}

Index Contraction::width(int slot) const {
  Index count = 1;
  for (const Loop& loop : loops_) count *= loop.strides.at(slot) != 0 ? loop.size : 1;
  return count;
}

Index Contraction::terms() const {
  Index count = 1;
  for (const Loop& loop : loops_) count *= loop.strides[2] == 0 ? loop.size : 1;
  return count;
}

bool Contraction::sums() const {
  const auto is_kept = [&](char letter) { return contains(axes_[2], letter); };
  const std::string letters = axes_[0] + axes_[1];
  return !std::all_of(letters.begin(), letters.end(), is_kept);
}

bool Contraction::only_scales() const {
  return !sums() && std::max(axes_[0].size(), axes_[1].size()) == axes_[2].size();
}

Contraction Contraction::gradient(int slot) const {
  const auto reordered = [slot]<class T>(const std::array<T, 3>& all) {
    return std::array<T, 3>{all[2], all.at(1 - slot), all.at(slot)};
  };
  Contraction result = *this;
  result.axes_ = reordered(axes_);
  for (Loop& loop : result.loops_) loop.strides = reordered(loop.strides);
  return result;
}

}  // namespace seqparity
