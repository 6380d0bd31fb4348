#pragma once

#include "cases/case.h"
#include "formats/document.h"

namespace seqparity {

std::vector<std::string> attribute_names(const Layer& layer, Convention convention = Convention::paddle);

/// Every field of a case but its tensors and data format. Settings at their defaults are left out; attributes
/// never are.
Metadata metadata_of(const Case& subject);

/// The reverse. Without a `dtype` key the type is left at its default. Throws Error on any unknown key.
Case case_from(Metadata metadata);

/// Throws Error if a result says that it is of a later format or for another layer. Other keys are its
/// writer's business.
void check_result_metadata(const Metadata& metadata, const Layer& layer);

}  // namespace seqparity
