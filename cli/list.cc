#include "cli/commands.h"
#include "core/text.h"
#include "formats/conventions.h"
#include "harness/adapters/backends.h"
#include "oracle/contract.h"

namespace seqparity::cli {
namespace {

std::string padded(std::string words, std::size_t width) {
  words.resize(std::max(words.size() + 1, width), ' ');
  return words;
}

std::string other_extent(const Extent& extent) {
  if (extent.instead == 0) return "";
  return "|" + (extent.instead_axes.empty() ? std::string{extent.instead}
                                            : Extent::along(extent.instead_axes).formula());
}

std::string describe(const TensorSpec& spec) {
  std::vector<std::string> extents;
  extents.reserve(spec.shape.size());
  for (const Extent& extent : spec.shape) extents.push_back(extent.formula() + other_extent(extent));
  std::vector<std::string> notes;
  if (spec.integer()) notes.emplace_back("int64");
  if (spec.wide) notes.emplace_back("float32 in 16 bits");
  if (!spec.blocks.empty()) notes.push_back("blocks " + spec.blocks);
  if (spec.optional)
    notes.emplace_back(spec.content == Content::intermediate ? "on request"
                       : spec.extra                          ? "extra"
                                                             : "optional");
  if (!spec.only_with.empty()) notes.push_back("only with " + spec.only_with);
  const std::string shape = "[" + join(extents) + "]";
  return text("    ", spec.role == Role::input ? "in   " : "out  ", padded(spec.name, 25),
              notes.empty() ? shape : padded(shape, 12) + join(notes), "\n");
}

std::string describe(const Layer& layer) {
  std::string lines = text("  ", layer.name, "\n");
  std::vector<std::string> upstream;
  std::vector<std::string> gradients;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.gradient_of.empty()) {
      lines += describe(spec);
    } else {
      (spec.role == Role::upstream ? upstream : gradients).push_back(spec.name);
    }
  }
  lines += text("    backward takes ", join(upstream), "\n    backward gives ", join(gradients), "\n");
  for (const AttributeSpec& spec : layer.all_attributes()) {
    const std::string values = spec.kind == AttributeSpec::Kind::number ? "a number"
                               : spec.kind == AttributeSpec::Kind::count
                                   ? "the size " + std::string{spec.symbol}
                                   : join(spec.choices);
    const std::string extras = spec.extra_choices.empty() ? "" : "; extra: " + join(spec.extra_choices);
    lines += text("    attribute ", spec.name, " = ", spec.default_value(), "  (",
                  spec.extra ? "extra: " : "", values, extras, ")\n");
  }
  std::vector<std::string> conventions;
  conventions.reserve(layer.conventions.size());
  for (const LayerConvention& library : layer.conventions)
    conventions.emplace_back(name_of(library.convention));
  return conventions.empty() ? lines : text(lines, "    other conventions: ", join(conventions), "\n");
}

}  // namespace

std::string listing() {
  std::string lines = "Layers (N sequences, T rows, width D)\n";
  for (const Layer* layer : all_layers()) lines += describe(*layer);

  lines += "\nBackends\n";
  for (const std::string& name : built_in_backends()) {
    const Backend backend = find_backend(name);
    lines +=
        text("  ", padded(name, 12),
             backend.unavailable.empty() ? backend.code_path : "unavailable: " + backend.unavailable, "\n");
  }
  lines += text("  ", padded("oracle", 12), "the 50-digit truth, for `run` only\n");

  lines +=
      "\nContracts (add :act=E for the absolute error of sigmoid and tanh, :grid=G for a fixed-point state, "
      "and :chunk=C for C steps at once)\n";
  for (const Contract& contract : standard_contracts()) {
    lines += text("  ", padded(contract.name, 16), "sums ", contract.acc, ", storage ", contract.elem,
                  ", activations ", contract.act,
                  contract.operand > 0 ? text(", operands ", contract.operand) : "", ", coarsest resolution ",
                  contract.coarsest, "\n");
  }
  lines += text("  ", padded(int8_dynamic().name, 16),
                "float32 with dynamically quantised products; options :bits=8 and :weights=exact\n");

  lines += "\nProperties\n";
  for (const auto& [name, meaning] : property_names()) lines += text("  ", padded(name, 35), meaning, "\n");
  return lines;
}

}  // namespace seqparity::cli
