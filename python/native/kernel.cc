#include "kernel.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/text.h"
#include "formats/case_metadata.h"
#include "formats/conventions.h"
#include "harness/adapters/kernel_adapter.h"
#include "harness/adapters/plugin_description.h"
#include "harness/guard/guarded_run.h"
#include "harness/guard/whole_case.h"
#include "oracle/contract.h"
#include "values.h"

namespace seqparity::python {
namespace {

using Names = std::vector<std::string>;

bool is_result(const LibraryTensor& spec) { return spec.role == Role::output || spec.role == Role::gradient; }

/// What lasts from one call to the next while a case's values change in place.
struct Kept {
  nb::object session;
  std::shared_ptr<void> memory;
};

/// One case through a Python kernel. adapt() translates for forward and for backward apart, and a Python
/// kernel does both at once. So backward is started from inside forward, and the kernel is called there, when
/// every buffer exists.
class Exchange {
 public:
  Exchange(const Backend& adapted, const Case& subject, Kept& kept, std::vector<Finding>& findings)
      : adapted_(adapted),
        subject_(subject),
        data_format_(data_format_for(*subject.layer, adapted.data_format)),
        specs_(library_tensors(*subject.layer, data_format_)),
        kept_(kept),
        findings_(findings) {}

  Result run() && {
    adapted_.forward(make(false));
    const Names wanted = subject_.wanted_names();
    std::erase_if(memory_, [&](const auto& entry) {
      return !contains(wanted, entry.first) || contains(missing_, entry.first);
    });
    return std::move(memory_);
  }

  void forward(const UserCall& call) {
    subject_.wants_backward() ? adapted_.backward(make(true)) : call_python(call);
  }

  void call_python(const UserCall& call) {
    nb::dict inputs;
    Names wanted;
    for (const UserBuffer& buffer : call.tensors) {
      if (is_result(spec_named(buffer.name))) {
        wanted.push_back(buffer.name);
      } else {
        inputs[buffer.name.c_str()] = to_python(buffer.dtype, buffer.shape, buffer.data);
      }
    }
    // The kernel learns nothing of the experiment or of the kind of data.
    Case shown(*subject_.layer, subject_.dtype);
    shown.attributes = subject_.attributes;
    shown.inference = subject_.inference;
    shown.threads = subject_.threads;
    shown.wanted = wanted;
    const nb::object reply =
        kept_.session(describe(*subject_.layer, data_format_, metadata_of(shown), inputs, wanted));

    const auto field = [&](const char* name) { return nb::cast<std::string>(reply.attr(name)); };
    if (!field("declined").empty()) throw Declined{field("declined")};
    if (!field("error").empty()) {
      throw Refusal{{.property = "no_refusal",
                     .message = field("error"),
                     .explanation = field("explanation"),
                     .diagnosis = field("diagnosis")}};
    }
    for (const std::string& name : nb::cast<Names>(reply.attr("changed"))) {
      findings_.push_back({.property = "inputs_unchanged",
                           .tensor = name,
                           .message = "the kernel changed " + name,
                           .explanation = "modifies_input",
                           .diagnosis = text("it writes to ", name, ", which it may only read")});
    }
    take(tensors_from(reply.attr("tensors")), call);
  }

 private:
  const LibraryTensor& spec_named(const std::string& name) const {
    return *std::find_if(specs_.begin(), specs_.end(),
                         [&](const LibraryTensor& s) { return s.name == name; });
  }

  Call make(bool backward) {
    Call call = make_call(
        subject_, backward, [&](const TensorSpec& spec, const Shape& shape, const Tensor* contents) {
          const auto [slot, added] = memory_.try_emplace(spec.name);
          if (added)
            slot->second =
                contents ? *contents : Tensor(spec.integer() ? DType::int64 : subject_.dtype, shape);
          return slot->second.bytes().data();
        });
    call.kept = &kept_.memory;
    return call;
  }

  [[noreturn]] static void refuse_result(const std::string& tensor, const std::string& message) {
    throw Refusal{{.property = "outputs_written",
                   .tensor = tensor,
                   .message = message,
                   .explanation = "malformed_result",
                   .diagnosis = "what it returns does not have the layer's names and shapes"}};
  }

  /// Tensors of the layer that were not wanted are ignored. Real ones are rounded to the case's type.
  void take(const Tensors& returned, const UserCall& call) {
    Names known;
    for (const LibraryTensor& spec : specs_) {
      if (is_result(spec)) known.push_back(spec.name);
    }
    for (const auto& [name, tensor] : returned) {
      if (!contains(known, name))
        refuse_result("", "the kernel returned an " + unknown_name("tensor", name, known));
    }
    for (const UserBuffer& buffer : call.tensors) {
      const LibraryTensor& spec = spec_named(buffer.name);
      if (!is_result(spec)) continue;
      const Tensor* tensor = find(returned, buffer.name);
      if (tensor == nullptr) {
        missing_.insert(missing_.end(), spec.natives.begin(), spec.natives.end());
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

  /// Axes of size 1 may be added or left out, and one empty array is as good as another.
  static bool fits(const Tensor& tensor, Shape needed) {
    if (tensor.size() == 0) return element_count(needed) == 0;
    Shape shape = tensor.shape();
    std::erase(shape, 1);
    std::erase(needed, 1);
    return shape == needed;
  }

  const Backend& adapted_;
  const Case& subject_;
  DataFormat data_format_;
  std::vector<LibraryTensor> specs_;
  Kept& kept_;
  std::vector<Finding>& findings_;
  Tensors memory_;
  Names missing_;
};

/// All the layer's tensors but those in `without`, their gradients and, unless `backward`, any gradient.
Names tensors_but(const Names& without, bool backward, const Layer& layer, const DataFormat& data_format) {
  Names kept;
  Names known;
  for (const std::string& entry : all_tensors(layer, data_format)) {
    const std::string& name = known.emplace_back(entry.substr(0, entry.find('?')));
    const bool left_out = name.starts_with("grad_") && (!backward || contains(without, name.substr(5)));
    if (!left_out && !contains(without, name)) kept.push_back(entry);
  }
  for (const std::string& name : without) {
    if (!contains(known, name)) throw Error(text(layer.name, ": ", unknown_name("tensor", name, known)));
  }
  return kept;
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

  Names types = words("dtypes");
  if (types.empty() && !word("contract").empty())
    types = {text(name_of(parse_contract(word("contract")).storage))};
  if (types.empty()) types = {"float32", "float64"};
  for (const std::string& name : words("layers")) {
    const Layer& layer = layer_named(name);
    const DataFormat data_format = data_format_for(layer, kernel.data_format);
    Declaration declaration{
        .layer = &layer,
        .contract = word("contract"),
        .tensors = tensors_but(words("without"), nb::cast<bool>(declared["backward"]), layer, data_format)};
    for (const AttributeSpec& spec : layer.attributes) {
      if (data_format.convention == Convention::paddle)
        declaration.limits.attributes[spec.name] = spec.choices;
    }
    apply_limits(word("limits") + " accumulate=false misaligned=false", layer, declaration.limits);
    for (const std::string& type : types) {
      declaration.dtype = parse_dtype(type);
      kernel.declarations.push_back(declaration);
    }
  }
  return kernel;
}

}  // namespace

Backend backend_for(nb::handle declared) {
  const auto current = std::make_shared<Exchange*>();
  UserKernel kernel = kernel_declared_by(declared);
  kernel.forward = [current](const UserCall& call) { (*current)->forward(call); };
  kernel.backward = [current](const UserCall& call) { (*current)->call_python(call); };
  const Backend adapted = adapt(std::move(kernel));

  Backend backend = adapted;
  for (Support& support : backend.supports) {
    support.optional = nb::cast<Names>(declared["dtypes"]).empty() && support.contract.empty();
    support.optional_backward = !nb::cast<bool>(declared["requires_backward"]);
  }
  const nb::object new_session = declared["new_session"];
  backend.backward = backend.forward =
      WholeCase{[adapted, current, new_session](const Case& subject, std::shared_ptr<void>& kept,
                                                std::vector<Finding>& findings) {
        if (!kept) kept = std::make_shared<Kept>(Kept{new_session()});
        Exchange exchange(adapted, subject, *static_cast<Kept*>(kept.get()), findings);
        *current = &exchange;
        return std::move(exchange).run();
      }};
  return backend;
}

}  // namespace seqparity::python
