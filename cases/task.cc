#include "cases/task.h"

#include "core/text.h"

namespace seqparity {

Case without_withheld(const Backend& backend, Case subject) {
  const Support* support = backend.support_for(*subject.layer, subject.dtype);
  if (support == nullptr || support->withheld.empty()) return subject;
  subject.wanted = subject.wanted_names();
  for (const std::string& name : support->withheld) {
    std::erase(subject.wanted, name);
    subject.initial.erase(name);
  }
  // An empty list would mean the default one.
  for (const std::string& name :
       subject.wanted.empty() ? subject.default_wanted() : std::vector<std::string>()) {
    if (!contains(support->withheld, name)) subject.wanted.push_back(name);
  }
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
