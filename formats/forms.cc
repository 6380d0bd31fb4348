#include "formats/forms.h"
#include <algorithm>
#include "core/text.h"
#include "formats/library_attributes.h"
#include "layers/network.h"

namespace seqparity {
namespace {

struct Names {
  const char *input, *lengths, *input_weight, *weight, *h0, *c0, *hidden, *final_hidden, *final_cell;
};

Names names_in(Convention convention) {
  if (convention == Convention::onnx)
    return {"X", "sequence_lens", "W", "R", "initial_h", "initial_c", "Y", "Y_h", "Y_c"};
  if (convention == Convention::pytorch)
    return {"input", "lengths", "weight_ih_l0", "weight_hh_l0", "h_0", "c_0", "output", "h_n", "c_n"};
  return {"inputs",    "lengths", "kernel",  "recurrent_kernel", "initial_h",
          "initial_c", "outputs", "final_h", "final_c"};
}

Form boundaries(const DataFormat& data_format, const char* lengths) {
  const bool packed = data_format.layout == Layout::packed;
  return {{packed ? "offsets" : lengths, Role::input, true, false, false, {"offsets"}},
          Form::Kind::boundaries};
}

std::vector<Form> own_forms(const Layer& layer, const DataFormat& data_format) {
  std::vector<Form> forms;
  for (const TensorSpec& spec : layer.tensors) {
    Form form{{spec.name, spec.role, spec.integer(), spec.optional, spec.extra, {spec.name}, spec.wide},
              spec.rows == Rows::ragged && !data_format.native() ? Form::Kind::ragged : Form::Kind::verbatim};
    if (layer.hides_state() && !spec.integer()) {
      const Extent& columns = spec.shape.back();
      form.axes = text(columns.outer) + columns.symbol;
      form.axes_instead = columns.instead_axes;
    }
    forms.push_back(spec.integer() && !data_format.native() ? boundaries(data_format, "lengths") : form);
  }
  return forms;
}

/// Such a library has no lengths, so they reach only a kernel that names them.
std::vector<Form> renamed_forms(const Layer& layer, const LibraryTerms& terms,
                                const DataFormat& data_format) {
  std::vector<Form> forms = {boundaries(data_format, "lengths")};
  forms.front().extra = data_format.layout != Layout::packed;
  if (data_format.layout == Layout::packed) forms.front().name = terms.offsets;
  for (const LibraryTerms::Tensor& theirs : terms.tensors) {
    const TensorSpec& spec = layer.tensor(theirs.ours);
    Form& form = forms.emplace_back(Form{
        {theirs.name, spec.role, false, spec.optional, spec.extra, {spec.name}, spec.wide && !theirs.narrow},
        spec.rows == Rows::ragged ? Form::Kind::ragged : Form::Kind::verbatim});
    form.axes = theirs.axes;
    form.axes_instead = theirs.axes_instead;
    form.broadcasts = theirs.broadcasts;
  }
  return forms;
}

std::vector<Form> primal_forms(const Layer& layer, const DataFormat& data_format) {
  if (const LibraryTerms* terms = terms_of(layer, data_format.convention))
    return renamed_forms(layer, *terms, data_format);
  const Names names = names_in(data_format.convention);
  std::vector<Form> forms = {boundaries(data_format, names.lengths)};
  const auto add = [&](const char* name, Form::Kind kind, std::vector<std::string> natives,
                       const char* biases = "") {
    std::erase_if(natives, [&](const std::string& native) { return layer.find_tensor(native) == nullptr; });
    if (natives.empty()) return;
    const TensorSpec& spec = layer.tensor(natives.front());
    const bool optional = spec.optional && spec.content != Content::input_weight;
    forms.push_back({{name, spec.role, false, optional, spec.extra, std::move(natives)}, kind, biases});
  };
  add(names.input, Form::Kind::ragged, {"input"});
  add(names.input_weight, Form::Kind::weight, {"input_weight"});
  add(names.weight, Form::Kind::weight, {"gate_weight", "state_weight", "weight"});
  if (data_format.convention == Convention::pytorch) {
    add("bias_ih_l0", Form::Kind::bias, {"bias"}, "1");
    add("bias_hh_l0", Form::Kind::bias, {"bias", "state_bias"}, "2");
    add("weight_hr_l0", Form::Kind::projection, {"projection_weight"});
  } else if (data_format.convention == Convention::onnx) {
    add("B", Form::Kind::bias, {"bias", "state_bias"}, "12");
    add("P", Form::Kind::peephole, {"peephole"});
  } else {
    add("bias", Form::Kind::bias, {"bias", "state_bias"},
        layer.find_convention(data_format.convention)->second_bias_with.empty() ? "1" : "12");
  }
  add(names.h0, Form::Kind::state, {"h0"});
  add(names.c0, Form::Kind::state, {"c0"});
  add(names.hidden, Form::Kind::ragged, {"hidden"});
  add(names.final_hidden, Form::Kind::state, {"final_hidden"});
  add(names.final_cell, Form::Kind::state, {"final_cell"});
  return forms;
}

std::vector<Form> single_forms(const Layer& layer, const DataFormat& used) {
  if (used.convention == Convention::paddle) return own_forms(layer, used);
  const std::vector<Form> primal = primal_forms(layer, used);
  std::vector<Form> forms = primal;
  for (const Role role : {Role::output, Role::input}) {
    for (Form form : primal) {
      if (form.role != role || form.integer) continue;
      form.role = role == Role::output ? Role::upstream : Role::gradient;
      form.optional = true;
      form.name.insert(0, "grad_");
      for (std::string& native : form.natives) native.insert(0, "grad_");
      form.wide = layer.tensor(form.natives.front()).wide;
      forms.push_back(std::move(form));
    }
  }
  return forms;
}

/// How many parts share a tensor. ONNX has a node for each layer, and PyTorch one state for them all.
std::size_t parts_together(const Form& form, const Layer& network, Convention convention) {
  if (convention == Convention::onnx) return network.sides();
  return convention == Convention::pytorch && form.kind == Form::Kind::state ? network.parts.size() : 1;
}

void add_for_each_part(const Form& single, const Layer& network, Convention convention,
                       std::vector<Form>& forms) {
  const std::size_t together = parts_together(single, network, convention);
  for (std::size_t first = 0; first < network.parts.size(); first += together) {
    Form& form = forms.emplace_back(single);
    const Part& part = network.parts[first];
    if (form.name.ends_with("_l0") && part.layer > 0) form.name = without_part(form.name);
    form.name += part.suffix;
    form.natives.clear();
    form.suffixes.clear();
    for (std::size_t index = first; index < first + together; ++index) {
      const std::string& suffix = form.suffixes.emplace_back(network.parts[index].suffix);
      for (const std::string& own : form.own) form.natives.push_back(own + suffix);
    }
  }
}

}  // namespace

std::vector<Form> forms_of(const Layer& layer, const DataFormat& data_format) {
  const DataFormat used = data_format_for(layer, data_format);
  std::vector<Form> forms;
  for (Form& form : single_forms(layer.cell(), used)) {
    form.single_name = form.name;
    form.own = form.natives;
    const TensorSpec* spec = layer.find_tensor(form.own.front());
    if (spec == nullptr) continue;
    form.optional = form.optional && spec->optional;
    layer.is_network() && is_per_part(*spec) ? add_for_each_part(form, layer, used.convention, forms)
                                             : forms.push_back(std::move(form));
  }
  return forms;
}

std::string block_order(const Layer& layer, std::string_view ours, Convention convention) {
  const LayerConvention* own = layer.find_convention(convention);
  for (const std::string& order : split(own != nullptr ? own->block_orders : "", ' ')) {
    if (std::is_permutation(order.begin(), order.end(), ours.begin(), ours.end())) return order;
  }
  return std::string(ours);
}

}  // namespace seqparity
