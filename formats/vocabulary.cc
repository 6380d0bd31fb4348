#include "formats/vocabulary.h"

#include "core/text.h"
#include "formats/forms.h"
#include "layers/network.h"

namespace seqparity {

Vocabulary::Vocabulary(const Layer& layer, Convention convention)
    : convention_(data_format_for(layer, {convention}).convention) {
  if (convention_ == Convention::paddle) return;
  for (const Form& form : forms_of(layer, {convention_})) {
    for (const std::string& native : form.integer ? std::vector<std::string>() : form.natives) {
      std::string& name = tensors_[native];
      const TensorSpec& spec = layer.tensor(native);
      const std::string theirs = form.suffixes.size() == 1
                                     ? form.name
                                     : text(form.name, "[", describe(layer.parts[spec.part], layer), "]");
      if (spec.own.ends_with("state_bias")) {
        name = text(theirs, "[recurrent ", gate('c'), "]");
      } else {
        name = name.empty() ? theirs : text("(", name, form.role == Role::input ? " + " : ", ", theirs, ")");
      }
    }
  }
}

std::string Vocabulary::tensor(const std::string& ours) const {
  const auto found = tensors_.find(ours);
  return found == tensors_.end() ? ours : found->second;
}

std::string Vocabulary::gate(char ours) const {
  const bool pytorch = convention_ == Convention::pytorch;
  if (convention_ == Convention::paddle) return {ours};
  if (ours == 'u') return "z";
  if (ours == 'c') return pytorch ? "n" : "h";
  return {ours == 'g' && !pytorch ? 'c' : ours};
}

/// Two of our tensors are one gate's part of theirs, and most libraries store weights transposed.
Position Vocabulary::translated(const std::string& tensor, Position position) const {
  if (convention_ == Convention::paddle) return position;
  const std::string own = without_part(tensor);
  if (own.ends_with("state_weight") || own.ends_with("state_bias")) position.gate = "c";
  position.gate = position.gate.empty() ? "" : gate(position.gate.front());
  if (own.ends_with("weight") && convention_ != Convention::keras) std::swap(position.row, position.column);
  return position;
}

std::string Vocabulary::position(const std::string& tensor, Position position) const {
  return translated(tensor, std::move(position)).describe();
}

std::string Vocabulary::miss(const std::string& tensor, Miss miss) const {
  miss.position = translated(tensor, miss.position);
  return text(this->tensor(tensor), " at ", miss.describe());
}

}  // namespace seqparity
