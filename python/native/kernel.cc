#include "kernel.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/error.h"
#include "core/naming.h"
#include "core/text.h"
#include "formats/case_metadata.h"
#include "formats/conventions.h"
#include "harness/adapters/kernel_adapter.h"
#include "harness/adapters/plugin_description.h"
#include "harness/guard/guarded_run.h"
#include "oracle/contract.h"
#include "values.h"

namespace seqparity::python {
namespace {

using Names = std::vector<std::string>;

bool is_result(const LibraryTensor& spec) { return spec.role == Role::output || spec.role == Role::gradient; }

[[noreturn]] void refuse_result(const std::string& tensor, const std::string& message) {
  throw Refusal{{.property = "outputs_written",
                 .tensor = tensor,
                 .message = message,
                 .explanation = "malformed_result",
                 .diagnosis = "what it returns does not have the layer's names and shapes"}};
}

/// Axes of size 1 may be added or left out, and one empty array is as good as another.
bool fits(const Tensor& tensor, Shape needed) {
  if (tensor.size() == 0) return element_count(needed) == 0;
  Shape shape = tensor.shape();
  std::erase(shape, 1);
  std::erase(needed, 1);
  return shape == needed;
}

/// Tensors of the layer that were not wanted are ignored. Real ones are rounded to the case's type.
void take(const Tensors& returned, const UserCall& call) {
  Names known;
  for (const LibraryTensor& spec : library_tensors(*call.layer, call.data_format)) {
    if (is_result(spec)) known.push_back(spec.name);
  }
  for (const auto& [name, tensor] : returned) {
    if (const auto reason = reason_not_judged(*call.layer, call.data_format.convention, name))
      refuse_result("", *reason);
    if (!contains(known, name))
      refuse_result("", "the kernel returned an " + unknown_name("tensor", name, known));
  }
  for (const UserBuffer& buffer : call.tensors) {
    if (!buffer.written) continue;
    const Tensor* tensor = find(returned, buffer.name);
    if (tensor == nullptr) {
      call.left_out->push_back(buffer.name);
      continue;
    }
    if (!fits(*tensor, buffer.shape)) {
      refuse_result(buffer.name,
                    text("the kernel returned ", buffer.name, " as ", seqparity::describe(tensor->shape()),
                         ", but it must be ", seqparity::describe(buffer.shape)));
    }
    const Tensor stored = tensor->dtype() == buffer.dtype ? *tensor : tensor->converted(buffer.dtype);
    std::copy(stored.bytes().begin(), stored.bytes().end(), static_cast<std::byte*>(buffer.data));
  }
}

/// The kernel learns nothing of the experiment or of the kind of data.
nb::tuple describe_call(const UserCall& call) {
  nb::dict inputs;
  Case shown(*call.layer, call.dtype);
  for (const UserBuffer& buffer : call.tensors) {
    if (buffer.written) {
      shown.wanted.push_back(buffer.name);
    } else {
      inputs[buffer.name.c_str()] = to_python(buffer.dtype, buffer.shape, buffer.data);
    }
  }
  shown.inference = !call.training;
  shown.threads = call.threads;
  Metadata metadata = metadata_of(shown);
  for (const AttributeSpec& spec : call.layer->attributes) metadata.erase(spec.name);
  for (const auto& [name, value] : call.named_attributes()) metadata[name] = value;
  return describe(*call.layer, call.data_format, std::move(metadata), inputs, shown.wanted);
}

void call_python(const UserCall& call, const nb::object& new_session) {
  // A session lasts while a case's values change in place.
  if (!*call.kept) *call.kept = std::make_shared<nb::object>(new_session());
  const nb::object reply = (*static_cast<nb::object*>(call.kept->get()))(describe_call(call));

  const auto field = [&](const char* name) { return nb::cast<std::string>(reply.attr(name)); };
  if (!field("declined").empty()) throw Declined{field("declined")};
  if (!field("error").empty()) {
    throw Refusal{{.property = field("property"),
                   .message = field("error"),
                   .explanation = field("explanation"),
                   .diagnosis = field("diagnosis")}};
  }
  for (const std::string& name : nb::cast<Names>(reply.attr("changed"))) {
    if (call.findings != nullptr)
      call.findings->push_back({.property = "inputs_unchanged",
                                .tensor = name,
                                .message = "the kernel changed " + name,
                                .explanation = "modifies_input",
                                .diagnosis = text("it writes to ", name, ", which it may only read")});
  }
  take(tensors_from(reply.attr("tensors")), call);
}

std::string plain_name(const std::string& entry) { return entry.substr(0, entry.find('?')); }

/// Those that `takes` may name: the extra ones, and those without which the equations are others.
std::vector<LibraryTensor> extra_inputs(const Layer& layer, const DataFormat& data_format) {
  std::vector<LibraryTensor> specs = library_tensors(layer, data_format);
  std::erase_if(specs, [&](const LibraryTensor& spec) {
    return spec.role != Role::input || !(spec.extra || layer.tensor(spec.natives.front()).switches);
  });
  return specs;
}

/// Each extra input must belong to one of the kernel's layers.
void check_takes(const Names& takes, const Names& layers, const UserKernel& kernel) {
  Names known;
  for (const std::string& name : layers) {
    const Layer& layer = layer_named(name);
    naming(layer.name, [&] { require_convention(layer, kernel.data_format.convention); });
    for (const LibraryTensor& spec : extra_inputs(layer, kernel.data_format_of(layer)))
      known.push_back(spec.name);
  }
  for (const std::string& entry : takes) {
    if (contains(known, entry.substr(0, entry.size() - (entry.ends_with('?') ? 1 : 0)))) continue;
    throw Error(text("takes names ", in_quotes(entry), ", but the extra tensors of ", join(layers),
                     " in the ", name_of(kernel.data_format.convention),
                     " convention are: ", known.empty() ? "none" : join(known)));
  }
}

/// The layer's usual tensors, and the extra ones in `takes` with their gradients.
Names tensors_with(const Names& takes, const Layer& layer, const DataFormat& data_format) {
  Names entries = all_tensors(layer, data_format);
  for (const LibraryTensor& spec : extra_inputs(layer, data_format)) {
    const bool always = contains(takes, spec.name);
    if (!always && !contains(takes, spec.name + "?")) continue;
    std::erase(entries, spec.name + "?");
    entries.push_back(spec.name + (always ? "" : "?"));
    if (spec.extra && !spec.integer) entries.push_back(text("grad_", spec.name, "?"));
  }
  return entries;
}

/// All the entries but those in `without`, their gradients and, unless `backward`, any gradient.
Names tensors_but(const Names& without, bool backward, const Layer& layer, const DataFormat& data_format,
                  const Names& entries) {
  Names kept;
  Names known;
  for (const LibraryTensor& spec : extra_inputs(layer, data_format)) {
    if (spec.integer) known.push_back(spec.name);
  }
  for (const std::string& entry : entries) {
    const std::string& name = known.emplace_back(plain_name(entry));
    const bool left_out = name.starts_with("grad_") && (!backward || contains(without, name.substr(5)));
    if (!left_out && !contains(without, name)) kept.push_back(entry);
  }
  for (const std::string& name : without) {
    if (!contains(known, name)) throw Error(text(layer.name, ": ", unknown_name("tensor", name, known)));
  }
  return kept;
}

/// Names those extras in `on_demand` that the user's own case has.
void add_demanded(const Case& own, const Names& on_demand, const DataFormat& data_format, Limits& limits,
                  Names& takes) {
  for (const AttributeSpec& spec : own.layer->all_attributes()) {
    if (contains(on_demand, spec.name) && spec.is_extra_in(own.attributes))
      limits.attributes[spec.name].push_back(spec.value_in(own.attributes));
  }
  for (const LibraryTensor& spec : extra_inputs(*own.layer, data_format)) {
    if (spec.extra && contains(on_demand, spec.name) && own.find(spec.natives.front()) != nullptr)
      takes.push_back(spec.name);
  }
}

UserKernel kernel_declared_by(nb::handle declared) {
  const auto word = [&](const char* key) { return nb::cast<std::string>(declared[key]); };
  const auto words = [&](const char* key) { return nb::cast<Names>(declared[key]); };
  // The kernel as a whole is described in the same words as a plug-in.
  const PluginDescription whole{.convention = word("convention"),
                                .layout = word("layout"),
                                .claims = join(words("claims"), " "),
                                .code_path = word("version"),
                                .recomputes_forward = nb::cast<bool>(declared["recomputes_forward"])};
  UserKernel kernel = whole.parse(word("name"));

  const auto contracts = nb::cast<std::map<std::string, std::string>>(declared["contracts"]);
  Names types = words("dtypes");
  if (types.empty() && !word("contract").empty())
    types = {text(name_of(parse_contract(word("contract")).storage))};
  if (types.empty()) types = {"float32", "float64"};
  check_takes(words("takes"), words("layers"), kernel);
  std::optional<Case> own;
  if (!declared["case"].is_none()) own = case_from_python(declared["case"]);
  for (const std::string& name : words("layers")) {
    const Layer& layer = layer_named(name);
    const DataFormat data_format = kernel.data_format_of(layer);
    Declaration declaration{.layer = &layer, .contract = word("contract")};
    for (const AttributeSpec& spec : layer.attributes) {
      // Those that decide shapes have the same defaults as in a plug-in.
      if (data_format.convention == Convention::paddle && spec.symbol == 0)
        declaration.limits.attributes[spec.name] = spec.choices;
    }
    apply_limits(word("limits") + " accumulate=false misaligned=false", layer, declaration.limits);
    Names takes = words("takes");
    if (own && &own->layer->cell() == &layer)
      add_demanded(*own, words("on_demand"), data_format, declaration.limits, takes);
    declaration.tensors = tensors_but(words("without"), nb::cast<bool>(declared["backward"]), layer,
                                      data_format, tensors_with(takes, layer, data_format));
    for (const std::string& type : types) {
      declaration.dtype = parse_dtype(type);
      const auto usual = contracts.find(text(name_of(declaration.dtype)));
      if (word("contract").empty()) declaration.contract = usual == contracts.end() ? "" : usual->second;
      kernel.declarations.push_back(declaration);
    }
  }
  return kernel;
}

}  // namespace

Backend backend_for(nb::handle declared) {
  UserKernel kernel = kernel_declared_by(declared);
  kernel.single_call = true;
  kernel.forward = [new_session = nb::object(declared["new_session"])](const UserCall& call) {
    try {
      call_python(call, new_session);
    } catch (nb::python_error& error) {
      throw Escaped{std::move(error)};
    }
  };
  Backend backend = adapt(std::move(kernel));
  backend.works_on_copies = true;
  backend.threaded = nb::cast<bool>(declared["threaded"]);
  for (Support& support : backend.supports) {
    support.optional = nb::cast<Names>(declared["dtypes"]).empty() && support.contract.empty();
    support.optional_backward = !nb::cast<bool>(declared["requires_backward"]);
  }
  return backend;
}

}  // namespace seqparity::python
