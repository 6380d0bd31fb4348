#include "reports/waivers.h"

#include "core/error.h"
#include "core/text.h"
#include "layers/network.h"

namespace seqparity {

std::string Waiver::describe() const {
  std::vector<std::string> parts = {backend, layer, property};
  if (dtype) parts.push_back(*dtype);
  if (tensor) parts.push_back("tensor " + *tensor);
  if (explanation) parts.push_back("explanation " + *explanation);
  return join(parts);
}

const Waiver* find_waiver(const Waivers& waivers, std::string_view backend, const Layer& layer, DType dtype,
                          const Finding& finding) {
  for (const Waiver& waiver : waivers) {
    if (waiver.backend == backend && waiver.layer == layer.name && waiver.property == finding.property &&
        (!waiver.dtype || *waiver.dtype == name_of(dtype)) &&
        (!waiver.tensor || *waiver.tensor == without_part(finding.tensor)) &&
        (!waiver.explanation || *waiver.explanation == finding.explanation)) {
      return &waiver;
    }
  }
  return nullptr;
}

void normalize(Waiver& waiver) {
  for (const std::string& name : {waiver.backend, waiver.layer, waiver.property, waiver.dtype.value_or("-"),
                                  waiver.tensor.value_or("-"), waiver.explanation.value_or("-")}) {
    if (name.empty() || contains(name, '*')) {
      throw Error(text("expected a name, but found ", in_quotes(name), "; waivers have no wildcards"));
    }
  }
  if (split(waiver.reason, ' ').empty())
    throw Error("reason must say why the failure is accepted, but is empty");
  const Layer& layer = layer_named(waiver.layer);
  waiver.layer = layer.name;
  waiver.property = property_named(waiver.property);
  if (waiver.dtype) waiver.dtype = name_of(parse_dtype(*waiver.dtype));
  if (waiver.tensor) waiver.tensor = layer.tensor(lower_case(*waiver.tensor)).name;
  if (waiver.explanation) waiver.explanation = lower_case(*waiver.explanation);
}

}  // namespace seqparity
