// From another library's tensors, under its names and in any shape that it gives them, to ours.

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/text.h"
#include "formats/conventions.h"
#include "formats/saved_forms.h"
#include "formats/translator.h"
#include "layers/network.h"
#include "layers/validate.h"

namespace seqparity {
namespace {

/// The first layer's number may be left out, as in PyTorch's cells.
std::string plain_name(const std::string& name) {
  std::string plain = lower_case(name);
  const std::size_t at = plain.find("_l0");
  return at == std::string::npos || at != without_part(plain).size() ? plain : plain.erase(at, 3);
}

const Form& form_named(const std::vector<Form>& forms, const std::string& name, bool returned) {
  const std::string given = plain_name(name);
  // A single layer may be the reverse direction of a module.
  const bool single =
      std::all_of(forms.begin(), forms.end(), [](const Form& form) { return form.own == form.natives; });
  std::vector<std::string> known;
  for (const Form& form : forms) {
    const std::string own = plain_name(form.name);
    if (own == given || (single && form.name.ends_with("_l0") && own + "_reverse" == given)) {
      if (form.returned() == returned) return form;
      throw Error(form.name +
                  (returned ? " belongs in a case, not in a result" : " belongs in a result, not in a case"));
    }
    if (form.returned() == returned) known.push_back(form.name);
  }
  throw Error(unknown_name("tensor", name, known));
}

Tensors under_own_names(const std::vector<Form>& forms, Tensors given, bool returned) {
  Tensors named;
  for (auto& [name, tensor] : given) {
    const Form& form = form_named(forms, name, returned);
    if (!named.emplace(form.name, std::move(tensor)).second) throw Error(text(form.name, " is given twice"));
  }
  return named;
}

/// Axes of size 1 may be added or left out.
void require_shape(const Form& form, const Tensor& tensor, const Shape& needed,
                   const DataFormat& data_format) {
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (squeezed(tensor.shape()) == squeezed(needed) || (tensor.size() == 0 && element_count(needed) == 0))
    return;
  throw Error(text(form.name, " is ", describe(tensor.shape()), ", but must be ", describe(needed),
                   " (convention ", name_of(data_format.convention), ", layout ", name_of(data_format.layout),
                   ")"));
}

/// Reads the sizes and offsets of a case off a library's tensors.
class Measurer {
 public:
  Measurer(Case& subject, const std::vector<Form>& forms, Tensors& theirs)
      : subject_(subject), forms_(forms), theirs_(theirs) {}

  /// Takes out the offsets or lengths, under any of their names.
  void take_boundaries() {
    const std::string own = lower_case(
        forms_of(*subject_.layer, {subject_.data_format.convention, Layout::time_major}).front().name);
    for (auto at = theirs_.begin(); at != theirs_.end();) {
      const std::string name = lower_case(at->first);
      if (name != own && name != "lengths" && name != "offsets") {
        ++at;
        continue;
      }
      if (!subject_.tensors.emplace(name == "offsets" ? name : "lengths", std::move(at->second)).second)
        throw Error(text("give either ", own, " or lengths, but not both"));
      at = theirs_.erase(at);
    }
    normalize_forms(*subject_.layer, subject_.tensors);
  }

  Sizes measure() {
    Sizes sizes;
    // Where the hidden rows are projected, the recurrent weight multiplies those.
    const auto projection =
        std::find_if(forms_.begin(), forms_.end(), [](const Form& form) { return form.extra; });
    const bool projects = projection != forms_.end() && theirs_.contains(projection->name);
    sizes[projects ? 'P' : 'D'] = depth_of(first_with(Content::weight));
    if (projects) sizes['D'] = depth_of(first_with(Content::projection));
    if (holder("input_weight") != nullptr) sizes['I'] = depth_of("input_weight");
    const Shape& shape = holder("input")->shape();
    subject_.data_format.layout == Layout::packed ? measure_packed(shape) : measure_padded(shape);
    sizes['N'] = subject_.tensors.at("offsets").size() - 1;
    sizes['T'] = offsets_in(subject_.tensors).back();
    return sizes;
  }

 private:
  const char* first_with(Content content) const {
    const std::vector<TensorSpec>& specs = subject_.layer->tensors;
    return std::find_if(specs.begin(), specs.end(),
                        [&](const TensorSpec& spec) { return spec.content == content; })
        ->name.c_str();
  }

  const Form& form_of(const char* native) const {
    return *std::find_if(forms_.begin(), forms_.end(),
                         [&](const Form& f) { return contains(f.natives, native); });
  }

  /// Null if the tensor is absent.
  const Tensor* holder(const char* native) const {
    const Form& form = form_of(native);
    const Tensor* tensor = find(theirs_, form.name);
    if (tensor != nullptr && tensor->shape().size() < 2)
      throw Error(text(form.name, " needs at least 2 axes, but its shape is ", describe(tensor->shape())));
    return tensor;
  }

  /// How many values a weight multiplies.
  Index depth_of(const char* native) const {
    const Convention convention = subject_.data_format.convention;
    const Shape& shape = holder(native)->shape();
    return shape[shape.size() -
                 (convention == Convention::onnx || convention == Convention::pytorch ? 1 : 2)];
  }

  void require_offsets() const {
    const Tensor& offsets = subject_.tensors.at("offsets");
    if (offsets.shape().size() != 1 || offsets.size() == 0)
      throw Error(
          text("offsets must be a vector of N+1 values, but its shape is ", describe(offsets.shape())));
    validate_offsets("offsets", offsets.indices());
  }

  void measure_packed(const Shape& shape) {
    if (!subject_.tensors.contains("offsets")) throw Error("the packed layout needs offsets or lengths");
    require_offsets();
    if (offsets_in(subject_.tensors).back() != shape.front())
      throw Error(text("the sequences have ", offsets_in(subject_.tensors).back(), " rows, but ",
                       form_of("input").name, " is ", describe(shape)));
  }

  /// A matrix is one sequence.
  void measure_padded(const Shape& shape) {
    const bool time_major = subject_.data_format.layout == Layout::time_major;
    const Index steps = shape[shape.size() == 2 || time_major ? 0 : 1];
    const Index count = shape.size() == 2 ? 1 : shape[time_major ? 1 : 0];
    const std::string input =
        text(form_of("input").name, " (", describe(shape), ", ", name_of(subject_.data_format.layout), ")");
    if (!subject_.tensors.contains("offsets")) {
      // Only the file's size keeps the count in check.
      if (element_count(shape) == 0) throw Error(text(input, " is empty, so the lengths must be given"));
      std::vector<Index> offsets;
      for (Index s = 0; s <= count; ++s) offsets.push_back(s * steps);
      subject_.tensors["offsets"] = Tensor::of_indices(offsets);
    }
    require_offsets();
    const std::vector<Index> offsets = offsets_in(subject_.tensors);
    if (std::ssize(offsets) != count + 1)
      throw Error(
          text("there are ", offsets.size() - 1, " lengths, but ", input, " has ", count, " sequences"));
    for (Index s = 0; s < count; ++s) {
      if (offsets[s + 1] - offsets[s] > steps)
        throw Error(text("sequence ", s, " has length ", offsets[s + 1] - offsets[s], ", but ", input,
                         " has ", steps, " steps"));
    }
    subject_.data_format.steps = count == 0 ? 0 : steps;
  }

  Case& subject_;
  const std::vector<Form>& forms_;
  Tensors& theirs_;
};

std::vector<std::string> layers_with_conventions() {
  std::vector<std::string> names;
  for (const Layer* layer : all_layers()) {
    if (!layer->conventions.empty()) names.push_back(layer->name);
  }
  return names;
}

/// A result may be padded to another length than its case.
DataFormat as_padded(const Case& subject, const Sizes& sizes, const Form& form, const Tensor& tensor) {
  DataFormat data_format = subject.data_format;
  const Index step =
      sizes['N'] * subject.layer->shape_of(subject.layer->tensor(form.natives.front()), sizes).back();
  if (form.kind == Form::Kind::ragged && step > 0 && tensor.size() % step == 0)
    data_format.steps = tensor.size() / step;
  return data_format;
}

}  // namespace

void import_stack(Case& subject, bool depth_given, bool directions_given) {
  if (subject.layer->find_attribute("num_layers") == nullptr) return;
  Attributes& attributes = subject.attributes;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : subject.tensors) {
    const std::string& plain = names.emplace_back(plain_name(name));
    const bool has_two_sides = subject.data_format.convention == Convention::onnx && plain == "r" &&
                               tensor.shape().size() == 3 && tensor.shape().front() == 2;
    if (has_two_sides && !directions_given) attributes.bidirectional = true;
  }
  for (const std::string& name : names) {
    const std::string stem = without_part(name);
    if (!directions_given && name == stem + "_reverse" && contains(names, stem))
      attributes.bidirectional = true;
    if (depth_given || !name.starts_with(stem + "_l")) continue;
    int layer = kMostLayers;
    std::from_chars(&name[stem.size() + 2], name.data() + name.size(), layer);
    if (layer >= kMostLayers)
      throw Error(text("a network has at most ", kMostLayers, " layers, but there is ", in_quotes(name)));
    attributes.last_layer = std::max<int>(attributes.last_layer, layer);
  }
  subject.layer = &network_of(*subject.layer, attributes);
}

void import_wanted(Case& subject) {
  const std::vector<Form> forms = forms_of(*subject.layer, subject.data_format);
  std::vector<std::string> natives;
  for (const std::string& name : subject.wanted) {
    for (const std::string& native : form_named(forms, name, true).natives) {
      if (subject.allows(subject.layer->tensor(native)) && !contains(natives, native))
        natives.push_back(native);
    }
  }
  subject.wanted = natives;
}

void import_library_inputs(Case& subject, Tensors theirs) {
  if (data_format_for(*subject.layer, subject.data_format) != subject.data_format ||
      subject.data_format.native())
    throw Error(text("only ", join(layers_with_conventions()),
                     " have other conventions and layouts than paddle and packed"));
  const std::vector<Form> forms = forms_of(*subject.layer, subject.data_format);
  Measurer measurer(subject, forms, theirs);
  measurer.take_boundaries();
  theirs = under_own_names(forms, std::move(theirs), false);
  for (const Form& form : forms) {
    if (form.role == Role::input && !form.optional && !form.integer && !theirs.contains(form.name))
      throw Error(text(form.name, " is missing"));
  }
  const Sizes sizes = measurer.measure();
  const Translator translator(subject, subject.data_format, sizes, offsets_in(subject.tensors));
  for (const auto& [name, tensor] : theirs) {
    const Form& form = form_named(forms, name, false);
    if (tensor.dtype() != subject.dtype)
      throw Error(text(name, " is ", name_of(tensor.dtype()), ", but must be ", name_of(subject.dtype)));
    require_shape(form, tensor, translator.shape_of(form), subject.data_format);
    translator.to_native(form, tensor, subject.tensors);
  }
  add_biases(subject);
  import_wanted(subject);
}

std::vector<Result> native_results(const Case& subject, Tensors theirs) {
  const std::vector<Form> forms = forms_of(*subject.layer, subject.data_format);
  const Sizes sizes = validate(subject);
  Result result;
  Index shared = 0;
  for (const auto& [name, tensor] : under_own_names(forms, std::move(theirs), true)) {
    const Form& form = form_named(forms, name, true);
    const Translator translator(subject, as_padded(subject, sizes, form, tensor), sizes,
                                offsets_in(subject.tensors));
    require_shape(form, tensor, translator.shape_of(form), subject.data_format);
    translator.to_native(form, tensor, result);
    shared = translator.second_bias_columns();
  }
  Result other;
  for (const Part& part : subject.layer->parts) {
    const auto second = result.extract(text("grad_", kSecondBias, part.suffix));
    if (second.empty()) continue;
    const Tensor* first = find(result, "grad_bias" + part.suffix);
    const std::string suffix = text("_l", part.layer, part.side > 0 ? "_reverse" : "");
    if (first == nullptr)
      throw Error(text("grad_bias_hh", suffix, " can only be judged with grad_bias_ih", suffix,
                       ", which is missing"));
    Tensor& gradient = other["grad_bias" + part.suffix] =
        first->converted(second.mapped().dtype() == first->dtype() ? first->dtype() : DType::float64);
    for (Index j = 0; j < shared; ++j) gradient.set(j, second.mapped().get(j));
  }
  other.insert(result.begin(), result.end());
  if (other == result) return {result};
  return {result, other};
}

}  // namespace seqparity
