#pragma once

#include <map>
#include <string>
#include <vector>

#include "cases/case.h"
#include "cases/limits.h"
#include "fuzz/layouts.h"

// The classes that cases fall into, each "family:member", such as "width:17" or "layout:ties".

namespace seqparity::fuzz {

/// Family to members.
using Families = std::map<std::string, std::vector<std::string>>;

/// The classes of a layer that a generator can be asked for, extras apart.
const Families& families_of(const Layer& layer);

/// The further classes of a kernel that takes extra inputs, attributes or values.
Families extra_families(const Layer& layer, const Limits& limits);

/// The number in a member of the family "width"; 0 for "other".
Index width_in(const std::string& member);

/// The classes that a case is in, read from the case itself.
std::vector<std::string> classes_of(const Case& subject);

/// Whether its values are of moderate size, and neither extreme nor chaotic.
bool has_ordinary_values(const Case& subject);
/// Whether a case is one of those that must nearly always be conclusive.
bool is_ordinary(const Case& subject);

/// The widths with a class of their own: small ones, and those at and around each tile size.
const std::vector<Index>& landmark_widths();

/// For a layer without offsets, a 1 for each row.
Lengths lengths_of(const Case& subject, const TensorSpec& input);
/// By the layer's first tensor.
Lengths lengths_of(const Case& subject);

/// "D=3, lengths=[2 0 5], reverse=true, with bias h0"
std::string summary_of(const Case& subject, Convention convention = Convention::paddle);

}  // namespace seqparity::fuzz
