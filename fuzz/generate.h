#pragma once

#include <map>
#include <string>

#include "cases/backend.h"
#include "fuzz/layouts.h"

namespace seqparity::fuzz {

/// Beyond this many steps, a state that is not calm may explode.
inline constexpr Index kLongestRestless = 12;

/// What is asked of a case. Whatever is left open is drawn.
struct CaseRequest {
  /// Family to member, from families_of(). A request that the others rule out is dropped. A width may be any
  /// number.
  std::map<std::string, std::string> classes;
  std::string property;
  Lengths lengths;                  ///< In place of a layout class, unless empty.
  std::map<char, Index> widths;     ///< By symbol, in place of a width class.
  bool alike_sides = false;         ///< A second ragged input is about as long as the first, not short.
  bool contractive = false;         ///< The case will be judged end to end.
  std::vector<std::string> wanted;  ///< In place of a drawn list, unless empty.
  int threads = 0;                  ///< 0 leaves it open.
  /// The case is drawn inside its limits, which overrule any request. May be null.
  const Support* support = nullptr;
  /// A case of the same layer whose parameters, widths and attributes (but for `reverse`) overrule any
  /// request. Half the ordinary cases have its input weight, and the others none. May be null.
  const Case* weights = nullptr;
  bool extras = false;  ///< The extras that the kernel takes are drawn too, and not only on request.
};

/// Requests the default of each activation that is still open.
void prefer_default_activations(const Layer& layer, CaseRequest& request);

/// A valid case.
Case generate(const Layer& layer, DType dtype, const CaseRequest& request, Source& source);

/// The request for more cases like this one: with its attributes, optional tensors and way of calling, but
/// with layout, width and values left open.
CaseRequest request_like(const Case& subject);

}  // namespace seqparity::fuzz
