#include "layers/validate.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

class Validator {
 public:
  Validator(const Layer& layer, const Attributes& attributes, std::span<const Argument> arguments)
      : layer_(layer), attributes_(attributes), arguments_(arguments) {}

  Sizes run() {
    for (const Argument& argument : arguments_) layer_.tensor(argument.name);
    check_attributes();
    sizes_ = layer_.sizes_from(attributes_);
    for (const TensorSpec& spec : layer_.tensors) {
      if (const Argument* argument = given(spec.name)) {
        check_allowed(spec);
        check_shape(spec, *argument);
        if (spec.role != Role::input) continue;
        check_rows(spec, *argument);
        sizes_.note(spec);
      } else if (spec.role == Role::input && (!spec.optional || (spec.extra && given(spec.own) != nullptr))) {
        throw Error(text("the tensor ", spec.name, " is missing"));
      }
    }
    if (layer_.check != nullptr) layer_.check(attributes_, sizes_, streaming());
    return sizes_;
  }

 private:
  const Argument* given(std::string_view name) const {
    const auto found = std::find_if(arguments_.begin(), arguments_.end(),
                                    [&](const Argument& argument) { return argument.name == name; });
    return found == arguments_.end() ? nullptr : &*found;
  }

  bool streaming() const { return given(layer_.stream_state) != nullptr; }

  void check_attributes() const {
    for (const AttributeSpec& spec : layer_.attributes) spec.validate(attributes_);
    for (const AttributeSpec& spec : layer_.extra_attributes) spec.validate(attributes_);
    if (attributes_.last_layer + 1 != layer_.depth() || attributes_.bidirectional != (layer_.sides() == 2))
      throw Error("num_layers and bidirectional do not match the tensors");
    if (attributes_.dropout && layer_.depth() == 1)
      throw Error("dropout lies between layers, so it needs num_layers above 1");
  }

  void check_allowed(const TensorSpec& spec) const {
    if (!spec.gradient_of.empty() && streaming()) {
      throw Error(text(spec.name, " cannot go with ", layer_.stream_state,
                       ": a stream has no backward; for gradients through chunks, use gru with h0"));
    }
    if (spec.only_with.empty()) return;
    const bool is_flag = layer_.find_attribute(spec.only_with) != nullptr;
    if (is_flag ? attributes_.choice(spec.only_with) == 0 : given(spec.only_with) == nullptr) {
      throw Error(text(spec.name, " needs ", spec.only_with, is_flag ? "=true" : ", which is absent"));
    }
  }

  void check_shape(const TensorSpec& spec, const Argument& argument) {
    if (argument.shape.size() != spec.shape.size()) {
      throw Error(text(spec.name, " must be ", spec.shape.size() == 1 ? "a vector" : "a matrix",
                       ", but its shape is ", describe(argument.shape)));
    }
    for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
      const Extent extent = spec.shape[axis].in(sizes_);
      const Index found = argument.shape[axis];
      const char* unit = spec.shape.size() == 1 ? " values" : axis == 0 ? " rows" : " columns";
      if (!sizes_.known(extent.symbol)) {
        const bool may_be_zero = spec.integer() || (axis == 0 && spec.rows != Rows::shared);
        const Index factor = extent.outer.empty() ? extent.factor : Extent::along(extent.outer).value(sizes_);
        const Index least = extent.constant + (may_be_zero ? 0 : factor);
        if (found < least) throw Error(text(spec.name, " has ", found, unit, ", but needs at least ", least));
        if (found % factor != 0) {
          throw Error(text(spec.name, " has ", found, unit, ", but needs a multiple of ", factor,
                           given_by_attributes(extent)));
        }
        sizes_[extent.symbol] = (found - extent.constant) / factor;
        source_.at(extent.symbol - 'A') = &argument;
      } else if (const Index needed = extent.value(sizes_); found != needed) {
        throw Error(text(spec.name, " has ", found, unit, ", but ", origin_of(extent.symbol), "needs ",
                         needed, given_by_attributes(extent.outer.empty() ? extent : spec.shape[axis])));
      }
    }
  }

  /// "weight is 4 x 4, so it ", if a tensor decided the size.
  std::string origin_of(char symbol) const {
    const Argument* source = source_.at(symbol - 'A');
    if (source == nullptr) return "";
    const bool is_vector = source->shape.size() == 1;
    return text(source->name, is_vector ? " has " : " is ", describe(source->shape),
                is_vector ? " values" : "", ", so it ");
  }

  /// " with key_heads=2", for the attributes that go into an axis.
  std::string given_by_attributes(const Extent& extent) const {
    std::vector<std::string> settings;
    for (const AttributeSpec& spec : layer_.attributes) {
      if (spec.symbol != 0 && contains(text(extent.outer) + extent.symbol + extent.instead, spec.symbol))
        settings.push_back(text(spec.name, "=", spec.value_in(attributes_)));
    }
    return settings.empty() ? "" : " with " + join(settings);
  }

  void check_rows(const TensorSpec& spec, const Argument& argument) const {
    if (spec.rows != Rows::ragged) return;
    const Argument& source = *given(spec.offsets);
    const Offsets offsets(static_cast<const Index*>(source.data), source.shape[0]);
    validate_offsets(spec.offsets, offsets);
    if (const Index last = offsets[offsets.size() - 1]; last != argument.shape[0]) {
      throw Error(
          text(spec.offsets, " ends at ", last, ", but ", spec.name, " has ", argument.shape[0], " rows"));
    }
  }

  const Layer& layer_;
  const Attributes& attributes_;
  std::span<const Argument> arguments_;
  Sizes sizes_;
  std::array<const Argument*, 26> source_{};  ///< The tensor that decided each size.
};

}  // namespace

Sizes validate(const Layer& layer, const Attributes& attributes, std::span<const Argument> arguments) {
  try {
    return Validator(layer, attributes, arguments).run();
  } catch (const Error& error) {
    throw Error(text(layer.name, ": ", error.what()));
  }
}

}  // namespace seqparity
