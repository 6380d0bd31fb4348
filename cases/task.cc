#include "cases/task.h"

#include "core/text.h"
#include "layers/network.h"

namespace seqparity {

Case without_withheld(const Backend& backend, Case subject) {
  const Support* support = backend.support_for(*subject.layer, subject.dtype);
  if (support == nullptr || support->withheld.empty()) return subject;
  subject.wanted = subject.wanted_names();
  const auto is_withheld = [&](const std::string& name) {
    return contains(support->withheld, without_part(name));
  };
  std::erase_if(subject.wanted, is_withheld);
  std::erase_if(subject.initial, [&](const auto& entry) { return is_withheld(entry.first); });
  // An empty list would mean the default one.
  if (subject.wanted.empty()) subject.wanted = subject.default_wanted();
  std::erase_if(subject.wanted, is_withheld);
  return subject;
}

void drop_backward(Case& subject) {
  const auto is_gradient = [&](const std::string& name) {
    return !subject.layer->tensor(name).gradient_of.empty();
  };
  std::erase_if(subject.tensors, [&](const auto& entry) { return is_gradient(entry.first); });
  std::erase_if(subject.wanted, is_gradient);
  subject.initial.clear();
  subject.accumulate = false;
}

}  // namespace seqparity
