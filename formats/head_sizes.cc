#include "formats/head_sizes.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/text.h"
#include "formats/library_attributes.h"

namespace seqparity {
namespace {

/// Gives the size of an axis that is not known yet, if there is one. `origin` says what decided the others.
void measure_axis(const std::string& name, const Shape& shape, std::size_t axis, const std::string& symbols,
                  const std::string& origin, Sizes& sizes) {
  std::string known = symbols;
  std::erase_if(known, [&](char symbol) { return !sizes.known(symbol); });
  if (known == symbols) return;
  const Index factor = known.empty() ? 1 : Extent::along(known).value(sizes);
  const Index found = shape[axis];
  if (found < factor || found % factor != 0 || found > std::numeric_limits<int>::max()) {
    throw Error(text(name, " is ", describe(shape), ", but its axis ", axis, " must be a positive ",
                     factor == 1 ? "size below 2^31" : text("multiple of ", factor, ", ", origin)));
  }
  sizes[symbols[symbols.find_first_not_of(known)]] = found / factor;
}

/// Whether a tensor has the shape that it takes where Extent::instead applies, going by its last axes.
bool has_other_axes(const Form& form, const Shape& shape, std::size_t row_axes, const Sizes& sizes) {
  const std::vector<std::string> usual = split(form.axes, ' ');
  const std::vector<std::string> other = split(form.axes_instead, ' ');
  if (other.size() != usual.size()) return shape.size() == row_axes + other.size();
  return !shape.empty() && shape.back() > Extent::along(usual.back()).value(sizes);
}

}  // namespace

Sizes measure_heads(Case& subject, const std::vector<Form>& forms, const Tensors& theirs,
                    std::size_t row_axes) {
  const Layer& layer = *subject.layer;
  const auto is_measured = [&](const AttributeSpec& spec) {
    return is_read_off_shapes(layer, subject.data_format.convention, spec) &&
           can_state(layer, subject.data_format.convention, spec);
  };
  Sizes sizes = layer.sizes_from(subject.attributes);
  for (const AttributeSpec& spec : layer.attributes) {
    if (is_measured(spec)) sizes[spec.symbol] = -1;
  }

  std::string origin = sizes.known(layer.heads) ? "the number of its heads" : "";
  for (const Form& form : forms) {
    if (form.role != Role::input || form.optional || form.integer) continue;
    const Shape& shape = theirs.at(form.name).shape();
    const std::vector<std::string> axes = split(form.axes, ' ');
    if (shape.size() != row_axes + axes.size())
      throw Error(
          text(form.name, " needs ", row_axes + axes.size(), " axes, but its shape is ", describe(shape)));
    for (std::size_t axis = 0; axis < axes.size(); ++axis)
      measure_axis(form.name, shape, row_axes + axis, axes[axis], origin, sizes);
    if (origin.empty()) origin = "the number of heads in " + form.name;
  }

  for (const Form& form : forms) {
    const Tensor* tensor = find(theirs, form.name);
    if (form.role == Role::input && tensor != nullptr && !form.axes_instead.empty() &&
        terms_of(layer, subject.data_format.convention) != nullptr &&
        has_other_axes(form, tensor->shape(), row_axes, sizes))
      sizes[layer.tensor(form.natives.front()).shape.back().instead] = 1;
  }
  for (const AttributeSpec& spec : layer.attributes) {
    if (is_measured(spec))
      subject.attributes.choose(spec.name, static_cast<int>(std::max<Index>(sizes[spec.symbol], 0)));
  }
  return sizes;
}

}  // namespace seqparity
