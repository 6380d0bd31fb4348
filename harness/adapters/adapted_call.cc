#include "harness/adapters/adapted_call.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.h"
#include "fuzz/values.h"
#include "harness/guard/guarded_run.h"
#include "layers/network.h"
#include "oracle/contract.h"

namespace seqparity {
namespace {

/// What stays from forward to backward, and at the same addresses when the case's values change in place.
struct Memory {
  std::map<std::string, GuardedBuffer> buffers;
  Tensors contents;  ///< What each buffer held before the call.
  std::shared_ptr<void> kept;
  std::shared_ptr<void> saved;
};

/// The input weight for a case that has none, with the input rearranged so that their product is unchanged.
class Permutation {
 public:
  explicit Permutation(const Case& subject) : matrix_(subject.dtype, Shape(2, gate_columns(subject))) {
    fuzz::Random random(subject.seed);
    fuzz::fill_signed_permutation(matrix_, random);
    for (Index at = 0; at < matrix_.size(); ++at) {
      if (matrix_.get(at) != 0) entries_.emplace_back(at % matrix_.columns(), matrix_.get(at));
    }
  }

  const Tensor& matrix() const { return matrix_; }

  /// From the gates' columns to the input's, or back. A NaN keeps its bits, which tell an unwritten element.
  void apply(Tensor& rows, bool back) const {
    const Tensor old = rows;
    const Index element = size_of(rows.dtype());
    for (Index start = 0; start < rows.size(); start += rows.columns()) {
      for (Index i = 0; i < rows.columns(); ++i) {
        const Index to = start + (back ? entries_[i].first : i);
        const Index from = start + (back ? i : entries_[i].first);
        std::memcpy(&rows.bytes()[to * element], &old.bytes()[from * element], element);
        if (entries_[i].second < 0 && !std::isnan(rows.get(to))) rows.set(to, -rows.get(to));
      }
    }
  }

 private:
  Tensor matrix_;
  std::vector<std::pair<Index, double>> entries_;  ///< Of each row: its column and sign.
};

/// One call of a user's kernel.
class AdaptedCall {
 public:
  AdaptedCall(const Declared& declared, const DataFormat& data_format, const Call& call, Memory& memory)
      : declared_(declared),
        data_format_(data_format),
        call_(call),
        subject_(*call.subject),
        memory_(memory),
        permutation_(lacks_input_weight(declared, subject_) ? std::optional<Permutation>(subject_)
                                                            : std::nullopt),
        translator_(make_translator()),
        forms_(call.layer->is_network() ? network_forms() : declared.forms) {}

  void run(const std::function<void(const UserCall&)>& kernel) {
    if (call_.passes.forward) memory_.saved.reset();
    std::vector<std::string> left_out;
    UserCall theirs{call_.layer,
                    call_.dtype,
                    call_.attributes,
                    {},
                    call_.saved != nullptr,
                    call_.accumulate,
                    call_.options.threads,
                    &memory_.saved,
                    &memory_.kept,
                    call_.findings,
                    &declared_.support.limits,
                    &left_out,
                    data_format_};
    std::vector<const Form*> copied;
    const Tensors ours = gather();
    for (const Form& form : forms_) {
      if (!is_given(form)) continue;
      const DType dtype = form.type_in(call_.dtype);
      const bool written = call_.passes.writes(form.role);
      if (is_shared(form.name)) {
        const Buffer& buffer = call_.tensors.at(form.name);
        theirs.tensors.push_back({form.name, buffer.data, buffer.shape, dtype, written});
      } else {
        theirs.tensors.push_back({form.name, place(form, ours), translator_.shape_of(form), dtype, written});
        copied.push_back(&form);
      }
    }
    kernel(theirs);
    for (const Form& form : forms_) {
      if (call_.left_out != nullptr && contains(left_out, form.name))
        call_.left_out->insert(call_.left_out->end(), form.natives.begin(), form.natives.end());
    }
    Tensors returned;
    for (const Form* form : copied) inspect(*form, returned);
    scatter(std::move(returned));
  }

 private:
  /// Those of the tensors that the kernel declares for a single layer.
  std::vector<Form> network_forms() const {
    std::vector<Form> forms = forms_of(*call_.layer, data_format_);
    std::erase_if(forms, [&](const Form& form) {
      return std::none_of(declared_.forms.begin(), declared_.forms.end(),
                          [&](const Form& single) { return single.name == form.single_name; });
    });
    return forms;
  }

  Translator make_translator() const {
    Sizes sizes = validate(subject_);
    if (permutation_) sizes['I'] = permutation_->matrix().rows();
    if (data_format_.native()) return {subject_, data_format_, sizes, {}};
    const Offsets offsets = subject_.find("offsets")->indices();
    DataFormat data_format = data_format_;
    // Now and then even the longest sequence is padded.
    for (Index s = 0; declared_.forms.front().integer && sizes['T'] % 3 == 1 && s < sizes['N']; ++s)
      data_format.steps = std::max(data_format.steps, offsets[s + 1] - offsets[s] + 1);
    return {subject_, data_format, sizes, {offsets.begin(), offsets.end()}};
  }

  bool brings(Role role) const { return call_.passes.brings(role); }

  /// Whether the kernel gets the caller's own buffer, which the caller guards.
  bool is_shared(const std::string& name) const {
    return data_format_.native() && !permutation_ && call_.tensors.contains(name);
  }

  bool is_given(const Form& form) const {
    if (!call_.passes.backward && !brings(form.role)) return false;
    const TensorSpec& first = call_.layer->tensor(form.natives.front());
    if (declared_.always.contains(form.single_name))
      return subject_.allows(first) || (permutation_ && first.content == Content::input_weight);
    if (form.role != Role::input) {
      return std::any_of(form.natives.begin(), form.natives.end(),
                         [&](const std::string& native) { return call_.tensors.contains(native); });
    }
    // The two biases come together, and so do a network's parts. An input comes as zeros if its gradient is
    // wanted.
    std::vector<std::string> owns = form.own;
    if (form.biases == "1") owns.emplace_back("state_bias");
    const std::vector<std::string> wanted = subject_.wanted_names();
    return std::any_of(owns.begin(), owns.end(), [&](const std::string& own) {
      return subject_.has_any(own) || std::any_of(wanted.begin(), wanted.end(), [&](const std::string& name) {
               return without_part(name) == "grad_" + own;
             });
    });
  }

  /// What this call brings, the first contents of results included, in our form.
  Tensors gather() const {
    Tensors ours;
    for (const auto& [name, buffer] : call_.tensors) {
      const TensorSpec& spec = call_.layer->tensor(name);
      if (!brings(spec.role) || is_shared(name)) continue;
      Tensor& tensor = ours[name] = Tensor(type_of(spec, call_.dtype), buffer.shape);
      std::copy_n(static_cast<const std::byte*>(buffer.data), tensor.bytes().size(), tensor.bytes().begin());
      if (permutation_ && (name == "input" || name == "grad_input")) permutation_->apply(tensor, false);
    }
    if (permutation_) ours["input_weight"] = permutation_->matrix();
    if (call_.passes.forward) put_bias_parts(subject_, data_format_.convention, ours);
    copy_bias_gradients(*call_.layer, ours);
    return ours;
  }

  void* place(const Form& form, const Tensors& ours) {
    if (brings(form.role)) {
      // Rubbish would widen the range of a quantised input.
      const bool quantises = contract_for(subject_, declared_.support.contract).levels > 0;
      const auto padding = form.role == Role::upstream || quantises ? Translator::Padding::zeros
                                                                    : Translator::Padding::rubbish;
      const Tensor& tensor = memory_.contents[form.name] =
          translator_.to_library(form, ours, call_.dtype, padding);
      const GuardedBuffer& buffer =
          memory_.buffers
              .try_emplace(form.name, form.name, std::ssize(tensor.bytes()), size_of(tensor.dtype()),
                           placement_of(subject_, form.name))
              .first->second;
      std::copy(tensor.bytes().begin(), tensor.bytes().end(), buffer.bytes().begin());
    }
    return memory_.buffers.at(form.name).bytes().data();
  }

  void inspect(const Form& form, Tensors& returned) {
    const GuardedBuffer& buffer = memory_.buffers.at(form.name);
    Tensor& contents = memory_.contents.at(form.name);
    const bool written = call_.passes.writes(form.role);
    if (call_.findings != nullptr)
      inspect_buffer(form.name, buffer, written ? nullptr : &contents, direction_of(call_), *call_.findings);
    if (!written) return;
    std::copy(buffer.bytes().begin(), buffer.bytes().end(), contents.bytes().begin());
    translator_.to_native(form, contents, returned);
  }

  /// There is room for one gradient of two biases. Each element shows either, as the case's seed has it, and
  /// always a NaN.
  void merge_bias_gradients(Tensor& first, const Tensor& second) const {
    fuzz::Random random(subject_.seed);
    const Index element = size_of(first.dtype());
    for (Index j = 0; j < translator_.second_bias_columns(); ++j) {
      if ((random.one_in(2) && !std::isnan(first.get(j))) || std::isnan(second.get(j)))
        std::memcpy(&first.bytes()[j * element], &second.bytes()[j * element], element);
    }
  }

  void scatter(Tensors returned) const {
    for (const Part& part : call_.layer->parts) {
      const auto first = returned.find("grad_bias" + part.suffix);
      const Tensor* second = find(returned, text("grad_", kSecondBias, part.suffix));
      if (first != returned.end() && second != nullptr) merge_bias_gradients(first->second, *second);
    }
    for (auto& [name, tensor] : returned) {
      const auto buffer = call_.tensors.find(name);
      if (buffer == call_.tensors.end()) continue;
      if (name == "grad_input" && permutation_) permutation_->apply(tensor, true);
      std::copy(tensor.bytes().begin(), tensor.bytes().end(), static_cast<std::byte*>(buffer->second.data));
    }
  }

  const Declared& declared_;
  DataFormat data_format_;
  const Call& call_;
  const Case& subject_;
  Memory& memory_;
  std::optional<Permutation> permutation_;
  Translator translator_;
  std::vector<Form> forms_;
};

}  // namespace

Index gate_columns(const Case& subject) {
  return subject.layer->tensor("input").shape[1].value(validate(subject));
}

bool lacks_input_weight(const Declared& declared, const Case& subject) {
  return declared.support.projects && subject.find("input_weight") == nullptr;
}

void call_user_kernel(const UserKernel& kernel, const Declared& declared, const Call& call) {
  const DataFormat data_format = kernel.data_format_of(*call.layer);
  // An experiment's cases are not put to Backend::declines.
  if (std::optional<std::string> reason = reason_not_held(*call.subject, data_format))
    throw Declined{*reason};
  std::shared_ptr<void> own;
  std::shared_ptr<void>& kept = call.kept != nullptr ? *call.kept : own;
  if (!kept) kept = std::make_shared<Memory>();
  AdaptedCall(declared, data_format, call, *static_cast<Memory*>(kept.get()))
      .run(call.passes.forward ? kernel.forward : kernel.backward);
}

}  // namespace seqparity
