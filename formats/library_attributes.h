#pragma once

#include <functional>

#include "cases/case.h"
#include "formats/document.h"
#include "layers/library_terms.h"

// Attributes under a library's own names, for the conventions that have LibraryTerms. All others use ours.

namespace seqparity {

/// Null unless the convention has them for this layer.
const LibraryTerms* terms_of(const Layer& layer, Convention convention);

/// Whether the convention has no attribute for this one of ours, since its tensors' shapes tell it.
bool is_read_off_shapes(const Layer& layer, Convention convention, const AttributeSpec& spec);
/// False for a count that is always 1 in the convention.
bool can_state(const Layer& layer, Convention convention, const AttributeSpec& spec);

/// The library's attributes and then, as extras, ours that it lacks. Only names, kinds and defaults are set.
std::vector<AttributeSpec> library_attribute_specs(const Layer& layer, Convention convention);
/// Our name for an attribute that some library calls otherwise; or else `name`.
std::string our_attribute_name(const Layer& layer, const std::string& name);

/// Replaces our attributes in `metadata` by the library's. Those that it lacks stay unless they have their
/// defaults. `has` tells whether the case has one of our inputs.
void put_library_attributes(const Layer& layer, Convention convention, const Attributes& attributes,
                            const std::function<bool(const std::string&)>& has, Metadata& metadata);
void put_library_attributes(const Case& subject, Metadata& metadata);

/// Takes the library's attributes out of `metadata`, and sets the case's. Throws Error.
void take_library_attributes(Metadata& metadata, Case& subject);
/// Throws Error if a library's attribute in `metadata` disagrees with the inputs that the case has.
void check_switches(const Metadata& metadata, const Case& subject);

}  // namespace seqparity
