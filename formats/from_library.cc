// From another library's tensors, under its names and in any shape that it gives them, to ours.

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/text.h"
#include "formats/conventions.h"
#include "formats/head_sizes.h"
#include "formats/library_attributes.h"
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

void refuse_unjudged(const Case& subject, const std::string& name) {
  if (const auto reason = reason_not_judged(*subject.layer, subject.data_format.convention, name))
    throw Error(*reason);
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

/// A library's input in our type, and with as many columns as `needed` has if one may stand for all.
Tensor as_stored(const Form& form, Tensor tensor, const Shape& needed, const Case& subject) {
  const TensorSpec* spec = subject.layer->find_tensor(form.natives.front());
  const DType theirs = form.type_in(subject.dtype);
  if (spec == nullptr || !spec->wide) {
    if (tensor.dtype() != theirs)
      throw Error(text(form.name, " is ", name_of(tensor.dtype()), ", but must be ", name_of(theirs)));
    return tensor;
  }
  if (!converted_exactly(tensor, theirs)) {
    throw Error(text(form.name, " is ", name_of(tensor.dtype()), ", with values that ", name_of(theirs),
                     " cannot hold, which is its type in the ", name_of(subject.data_format.convention),
                     " convention"));
  }
  tensor = tensor.converted(type_of(*spec, subject.dtype));
  Shape shape = tensor.shape();
  if (!form.broadcasts || form.role != Role::input || shape.empty() || shape.back() != 1) return tensor;
  shape.back() = needed.back();
  if (shape != needed) return tensor;
  Tensor repeated(tensor.dtype(), shape);
  for (Index at = 0; at < repeated.size(); ++at) repeated.set(at, tensor.get(at / shape.back()));
  return repeated;
}

/// Reads the sizes and offsets of a case off a library's tensors.
class Measurer {
 public:
  Measurer(Case& subject, const std::vector<Form>& forms, Tensors& theirs)
      : subject_(subject),
        forms_(forms),
        theirs_(theirs),
        input_(subject.layer->hides_state() ? subject.layer->ragged_input().name.c_str() : "input"),
        offsets_(forms_of(*subject.layer, {subject.data_format.convention}).front().name) {}

  /// Takes out the offsets or lengths, under any of their names.
  void take_boundaries() {
    const std::string own = lower_case(
        forms_of(*subject_.layer, {subject_.data_format.convention, Layout::time_major}).front().name);
    for (auto at = theirs_.begin(); at != theirs_.end();) {
      const std::string name = lower_case(at->first);
      const bool is_offsets = name == "offsets" || name == offsets_;
      if (name != own && name != "lengths" && !is_offsets) {
        ++at;
        continue;
      }
      if (!subject_.tensors.emplace(is_offsets ? "offsets" : "lengths", std::move(at->second)).second)
        throw Error(text("give either ", is_offsets ? offsets_ + " or offsets" : own + " or lengths",
                         ", but not both"));
      at = theirs_.erase(at);
    }
    normalize_forms(*subject_.layer, subject_.tensors);
  }

  Sizes measure() {
    const Shape& shape = holder(input_)->shape();
    const std::size_t row_axes = count_row_axes(shape);
    Sizes sizes = subject_.layer->hides_state() ? measure_heads(subject_, forms_, theirs_, row_axes)
                                                : measure_weights();
    subject_.data_format.layout == Layout::packed ? measure_packed(shape, row_axes)
                                                  : measure_padded(shape, row_axes);
    sizes['N'] = subject_.tensors.at("offsets").size() - 1;
    sizes['T'] = offsets_in(subject_.tensors).back();
    return sizes;
  }

 private:
  /// How many of the input's axes count sequences and steps.
  std::size_t count_row_axes(const Shape& shape) const {
    const bool packed = subject_.data_format.layout == Layout::packed;
    if (!subject_.layer->hides_state()) return packed || shape.size() == 2 ? 1 : 2;
    return packed && shape.size() == split(form_of(input_).axes, ' ').size() + 1 ? 1 : 2;
  }

  Sizes measure_weights() const {
    Sizes sizes;
    // Where the hidden rows are projected, the recurrent weight multiplies those.
    const auto projection =
        std::find_if(forms_.begin(), forms_.end(), [](const Form& form) { return form.extra; });
    const bool projects = projection != forms_.end() && theirs_.contains(projection->name);
    sizes[projects ? 'P' : 'D'] = depth_of(first_with(Content::weight));
    if (projects) sizes['D'] = depth_of(first_with(Content::projection));
    if (holder("input_weight") != nullptr) sizes['I'] = depth_of("input_weight");
    return sizes;
  }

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
          text(offsets_, " must be a vector of N+1 values, but its shape is ", describe(offsets.shape())));
    validate_offsets(offsets_, offsets.indices());
  }

  void measure_packed(const Shape& shape, std::size_t row_axes) {
    if (!subject_.tensors.contains("offsets"))
      throw Error(text("the packed layout needs ", offsets_, " or lengths"));
    require_offsets();
    if (row_axes == 2 && shape.front() != 1) {
      throw Error(text("with ", offsets_, ", the sequences lie back to back in a batch of 1, but ",
                       form_of(input_).name, " is ", describe(shape)));
    }
    if (offsets_in(subject_.tensors).back() != shape[row_axes - 1])
      throw Error(text("the sequences have ", offsets_in(subject_.tensors).back(), " rows, but ",
                       form_of(input_).name, " is ", describe(shape)));
  }

  /// With one axis of rows, there is one sequence.
  void measure_padded(const Shape& shape, std::size_t row_axes) {
    const bool time_major = subject_.data_format.layout == Layout::time_major;
    const Index steps = shape[row_axes == 1 || time_major ? 0 : 1];
    const Index count = row_axes == 1 ? 1 : shape[time_major ? 1 : 0];
    const std::string input =
        text(form_of(input_).name, " (", describe(shape), ", ", name_of(subject_.data_format.layout), ")");
    if (!subject_.tensors.contains("offsets")) {
      // The file's size keeps the count in check only if there are elements.
      constexpr Index kMostEmpty = 1 << 16;
      if (element_count(shape) == 0 && count > kMostEmpty)
        throw Error(text(input, " is empty, so the lengths must be given"));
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
  const char* input_;    ///< Our name for the tensor whose rows are measured.
  std::string offsets_;  ///< Their name for them.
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
    refuse_unjudged(subject, name);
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
  for (auto& [name, given] : theirs) {
    const Form& form = form_named(forms, name, false);
    const Tensor tensor = as_stored(form, std::move(given), translator.shape_of(form), subject);
    require_shape(form, tensor, translator.shape_of(form), subject.data_format);
    translator.to_native(form, tensor, subject.tensors);
  }
  add_biases(subject);
  import_wanted(subject);
}

std::vector<Result> native_results(const Case& subject, Tensors theirs) {
  const std::vector<Form> forms = forms_of(*subject.layer, subject.data_format);
  const Sizes sizes = validate(subject);
  for (const auto& entry : theirs) refuse_unjudged(subject, entry.first);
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
