#include "harness/adapters/plugin_description.h"

#include <algorithm>

#include "core/error.h"
#include "core/naming.h"
#include "core/text.h"
#include "formats/conventions.h"

namespace seqparity {
namespace {

template <class Description, class Visitor>
void for_each_text(Description& description, const Visitor& visit) {
  for (auto* field : {&description.convention, &description.layout, &description.claims,
                      &description.code_path, &description.unavailable})
    visit(*field);
  for (auto& kernel : description.kernels) {
    for (auto* field : {&kernel.layer, &kernel.dtype, &kernel.tensors, &kernel.limits, &kernel.contract})
      visit(*field);
  }
}

Claim claim_named(const std::string& name) {
  std::vector<std::string> known;
  for (const Claim claim : all_claims()) {
    if (name_of(claim) == name) return claim;
    known.emplace_back(name_of(claim));
  }
  throw Error(unknown_name("claim", name, known));
}

}  // namespace

// The flag, the number of kernels, and then each text with a NUL after it.
std::string PluginDescription::encode() const {
  std::string bytes = {static_cast<char>(recomputes_forward), static_cast<char>(kernels.size())};
  for_each_text(*this, [&](const std::string& field) { bytes += field + '\0'; });
  return bytes;
}

PluginDescription PluginDescription::decode(std::string_view bytes) {
  const auto require = [](bool holds) {
    if (!holds) throw Error("its description was cut short");
  };
  require(bytes.size() >= 2);
  PluginDescription description{.recomputes_forward = bytes[0] != 0};
  description.kernels.resize(static_cast<unsigned char>(bytes[1]));
  bytes.remove_prefix(2);
  for_each_text(description, [&](std::string& field) {
    const std::size_t end = bytes.find('\0');
    require(end != std::string_view::npos);
    field = bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
  });
  return description;
}

UserKernel PluginDescription::parse(const std::string& name) const {
  UserKernel parsed{.name = name, .recomputes_forward = recomputes_forward, .code_path = code_path};
  if (!convention.empty()) parsed.data_format.convention = parse_convention(convention);
  parsed.usual_layout = layout.empty();
  if (!layout.empty()) parsed.data_format.layout = parse_layout(layout);
  for (const std::string& claim : split(claims, ' ')) parsed.claims.push_back(claim_named(claim));
  for (const Kernel& kernel : kernels) {
    Declaration declaration{.layer = &layer_named(kernel.layer),
                            .contract = kernel.contract,
                            .tensors = split(kernel.tensors, ' ')};
    // Most kernels overwrite their gradients, so one that can add to them says so.
    declaration.limits.accumulate = false;
    naming(declaration.layer->name, [&] {
      if (!kernel.dtype.empty()) declaration.dtype = parse_dtype(kernel.dtype);
      apply_limits(kernel.limits, *declaration.layer, declaration.limits);
    });
    parsed.declarations.push_back(std::move(declaration));
  }
  return parsed;
}

}  // namespace seqparity
