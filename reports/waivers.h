#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cases/finding.h"
#include "cases/tensor.h"
#include "layers/layer.h"

namespace seqparity {

/// A known failure. Names match exactly; there are no wildcards.
struct Waiver {
  std::string backend;
  std::string layer;
  std::string property;
  std::string reason;
  std::optional<std::string> dtype;  ///< This and the next two narrow it.
  std::optional<std::string> tensor;
  std::optional<std::string> explanation;

  /// "mine, gru, forward_bound, tensor hidden"
  std::string describe() const;
  bool operator==(const Waiver&) const = default;
};
using Waivers = std::vector<Waiver>;

/// From the text of a waiver file. Throws Error, starting with `name`, on any unknown key or name.
Waivers parse_waivers(std::string_view json, std::string_view name);

/// The first waiver for the finding, or null.
const Waiver* find_waiver(const Waivers& waivers, std::string_view backend, const Layer& layer, DType dtype,
                          const Finding& finding);

inline bool is_waived(const Waivers& waivers, std::string_view backend, const Layer& layer, DType dtype,
                      const Finding& finding) {
  return find_waiver(waivers, backend, layer, dtype, finding) != nullptr;
}

/// Puts names in their usual case. Throws Error on one that does not exist, and on an empty reason.
void normalize(Waiver& waiver);

}  // namespace seqparity
