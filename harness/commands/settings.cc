#include "harness/commands/settings.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "formats/file_io.h"

namespace seqparity {

Index Settings::memory_limit() const { return max_memory > 0 ? max_memory : default_memory_limit(); }

void Settings::fix_weights(Case model) {
  validate(model);
  const Layer& layer = model.layer->cell();
  if (!layer.recurrent || layer.hides_state())
    throw Error(
        text("weights are for the recurrent layers that have them, but this case is for ", layer.name));
  if (!layers.empty() && !contains(layers, &layer))
    throw Error(text("the weights are for ", layer.name, ", which is not among the layers to check"));
  layers = {&layer};
  weights = std::move(model);
}

void Settings::require_memory(double bytes) const {
  seqparity::require_memory(static_cast<Index>(std::min(bytes, 0x1p62)), memory_limit());
}

double timeout_for(const Case& subject, const Settings& settings) {
  return subject.property == "large_indices" ? std::max(20 * settings.timeout, 600.0) : settings.timeout;
}

}  // namespace seqparity
