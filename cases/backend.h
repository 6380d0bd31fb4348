#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cases/case.h"
#include "cases/limits.h"
#include "core/options.h"
#include "core/saved.h"

namespace seqparity {

struct Finding;

/// Memory that the caller of a kernel owns.
struct Buffer {
  void* data = nullptr;
  Shape shape;
};

/// What one call computes. Only a backend with `single_call` is asked for both.
struct Passes {
  bool forward = true;
  bool backward = false;

  /// Whether this call is the first to have tensors of a role.
  bool brings(Role role) const { return role == Role::input || role == Role::output ? forward : backward; }
  bool writes(Role role) const { return (role == Role::output || role == Role::gradient) && brings(role); }
};

/// A validated call of any layer, with tensors by name. Forward gets the inputs, every required output and
/// the optional ones that are wanted. Backward gets the same, plus upstream gradients and wanted gradients.
struct Call {
  const Layer* layer = nullptr;
  DType dtype = DType::float32;
  Attributes attributes;
  std::map<std::string, Buffer, std::less<>> tensors;
  bool accumulate = false;
  Options options;
  Saved* saved = nullptr;  ///< Null for inference.

  // For a backend that hands its kernel other memory than `tensors`, and so has to guard that itself.
  const Case* subject = nullptr;             ///< What the call was made from.
  std::shared_ptr<void>* kept = nullptr;     ///< Lives as long as the memory of `tensors`. May be null.
  std::vector<Finding>* findings = nullptr;  ///< For what the kernel did to that memory. May be null.

  Passes passes;
  /// For the wanted tensors that the kernel does not return after all. May be null.
  std::vector<std::string>* left_out = nullptr;
};

/// A kernel turned a case down on seeing it. If the case is an experiment's, that ends with nothing found.
struct Declined {
  std::string reason;
};

/// A promise of equal bits. NaN payloads are exempt. Gradients that sum over the batch come under `rerun` and
/// `threads` only.
enum class Claim {
  rerun,            ///< On a second run.
  threads,          ///< At any thread count.
  batch,            ///< For a sequence alone, or in any batch at any position.
  chunks,           ///< For a sequence whole, or in chunks with carried state.
  inference,        ///< In inference and in training.
  gradient_subset,  ///< Whichever gradients are asked for.
};

const std::vector<Claim>& all_claims();
/// The name of the property that measures it, such as "same_bits_on_rerun".
std::string_view name_of(Claim claim);

/// One layer in one type that a backend declares.
struct Support {
  const Layer* layer = nullptr;
  DType dtype = DType::float32;
  std::string contract;  ///< Empty means that of the dtype.
  bool backward = true;
  std::vector<std::string> withheld;  ///< Outputs and gradients that it never returns.
  Limits limits;
  bool projects = false;           ///< It always multiplies by an input weight, so more cases have one.
  bool optional = false;           ///< The user did not name the type, so it may decline every case.
  bool optional_backward = false;  ///< Nor did they declare backward, so it may return no gradient.
};

/// A kernel under test, with what it declares. It never falls back to another.
struct Backend {
  std::string name;
  std::vector<Support> supports;
  std::vector<Claim> claims;
  /// Backward computes forward again with other rounding, so it is only judged on stable cases.
  bool recomputes_forward = false;
  /// Why it cannot run on this machine; empty if it can.
  std::string unavailable;
  /// The SIMD target, BLAS kernel or device in use.
  std::string code_path;
  /// Why it does not take a case of a layer and type that it supports. May be unset.
  std::function<std::optional<std::string>(const Case&)> declines;
  /// The form in which its kernel gets tensors, and so the terms in which findings are worded.
  DataFormat data_format;
  /// The case as its kernel really got it, where that matters to the bound of this result. May be unset.
  std::function<std::optional<Case>(const Case&, const Result&)> as_given;

  /// `forward` also gets backward's tensors and computes them, and `backward` is unset.
  bool single_call = false;
  /// Its kernel works on copies in the gate's own process, as a Python function does. So accumulation,
  /// alignment, access out of bounds, crashes and hangs do not apply.
  bool works_on_copies = false;
  /// Its kernel runs on as many threads as a call says.
  bool threaded = true;

  /// A std::exception from either is a refusal of what was declared, and so a failure.
  std::function<void(const Call&)> forward;
  std::function<void(const Call&)> backward;

  /// Null if it does not declare them.
  const Support* support_for(const Layer& layer, DType dtype) const;
  /// Why a case must be skipped, if it must.
  std::optional<std::string> reason_to_skip(const Case& subject) const;
  /// Whether a call could break the property. If not, reports do not say that it held.
  bool can_break(std::string_view property) const;
  /// Limits::exclusions(), without those that do not apply to this kind of kernel.
  std::vector<std::string> exclusions(const Support& support) const;
};

/// A backend for the layers and extras that the tables have, in float32 and float64. The tables must outlive
/// it.
Backend make_backend(std::string name, const Kernels<float>& float32, const Kernels<double>& float64);

/// The call for a case, over memory that `place` provides: it gets each tensor's spec and shape, and its
/// contents if it has any. The call has only the forward tensors unless `backward`.
Call make_call(const Case& subject, bool backward,
               const std::function<void*(const TensorSpec&, const Shape&, const Tensor* contents)>& place);

/// One valid case on one backend: the one path to a kernel. Subclasses provide the memory.
class KernelRun {
 public:
  KernelRun(const Backend& backend, const Case& subject) : backend_(backend), subject_(&subject) {}
  virtual ~KernelRun() = default;
  KernelRun(const KernelRun&) = delete;
  KernelRun& operator=(const KernelRun&) = delete;

  /// Forward, and backward if the case wants it. Gives the wanted tensors that the kernel returned.
  Result run();
  /// Backward again, on what forward left, into freshly prepared buffers.
  Result run_backward_again();
  /// Overwrites the inputs in place with those of a case of the same shapes, which must outlive this.
  void change_values(const Case& subject) { subject_ = &subject; }

 protected:
  /// A tensor's memory, at the same address in every call. If `fresh`, it must be given its first contents.
  virtual void* place(const TensorSpec& spec, const Shape& shape, const Tensor* contents, bool fresh) = 0;
  virtual void invoke(Call& call);
  /// After a call, once its results are in `result_`.
  virtual void inspect(const Call& /*call*/) {}

  const Backend& backend_;
  const Case* subject_;
  Result result_;

 private:
  void call(Passes passes);

  Saved saved_;
  std::shared_ptr<void> kept_;
};

/// Runs a valid case in this process, without guards, and returns the wanted tensors.
Result run_directly(const Backend& backend, const Case& subject);

}  // namespace seqparity
