#pragma once

#include <memory>

#include "cases/backend.h"

// Somebody else's kernel as an ordinary Backend: it gets its tensors in its own data format, in guarded
// memory.

namespace seqparity {

/// One layer in one type that a user's kernel implements.
struct Declaration {
  const Layer* layer = nullptr;
  DType dtype = DType::float32;
  std::string contract;  ///< Empty means that of the dtype.
  /// The tensors that the kernel knows, by their names in library_tensors(), gradients included. It gets no
  /// others, and cases that would need others are skipped. One with "?" after its name is left out when the
  /// case has none or does not want it; any other is always there, as zeros or as scratch memory if need be.
  /// Without offsets or lengths, all sequences have one length. Without a gradient, there is no backward.
  std::vector<std::string> tensors;
  /// Here, an attribute that is not listed takes only the convention's default, but a count may be any.
  /// `absent` and `required` follow from `tensors`.
  Limits limits;
};

/// Every tensor of a layer in a data format but the extra ones, with "?" after each optional one.
std::vector<std::string> all_tensors(const Layer& layer, const DataFormat& data_format);

/// Applies settings such as "reverse=any activation=tanh,relu widths=16,32 empty_sequences=false". The keys
/// are the layer's attributes and the numbers and flags of Limits. Throws Error.
void apply_limits(std::string_view settings, const Layer& layer, Limits& limits);

/// Row-major and contiguous.
struct UserBuffer {
  std::string name;
  void* data = nullptr;
  Shape shape;
  DType dtype = DType::float32;  ///< int64 for offsets and lengths.
  bool written = false;          ///< This call must fill it. It may not change any other.
};

/// Forward gets inputs and outputs. Backward gets the same memory, plus upstream gradients and gradients.
struct UserCall {
  const Layer* layer = nullptr;
  DType dtype = DType::float32;
  Attributes attributes;
  std::vector<UserBuffer> tensors;
  bool training = false;    ///< Backward may follow, any number of times.
  bool accumulate = false;  ///< Gradients are added to their buffers.
  int threads = 1;
  /// Empty at forward, which may leave something there for backward.
  std::shared_ptr<void>* saved = nullptr;
  /// For a kernel that copies the tensors to other memory: a place that lives as long as they do, and one for
  /// what it finds in that memory afterwards. The second may be null.
  std::shared_ptr<void>* kept = nullptr;
  std::vector<Finding>* findings = nullptr;
  const Limits* limits = nullptr;  ///< What the kernel declared.
  std::vector<std::string>* left_out =
      nullptr;  ///< For the names of results that it does not return after all.
  DataFormat data_format;

  /// Each attribute as text, by the convention's name, but for the extra ones that the kernel did not name.
  std::map<std::string, std::string> named_attributes() const;
};

struct UserKernel {
  std::string name;
  DataFormat data_format;
  std::vector<Declaration> declarations;
  std::vector<Claim> claims;
  bool recomputes_forward = false;
  std::string code_path;
  /// They throw to refuse a call, which is a failure.
  std::function<void(const UserCall&)> forward;
  std::function<void(const UserCall&)> backward;
  bool single_call = false;   ///< As in Backend.
  bool usual_layout = false;  ///< In place of that of `data_format`, each layer has its usual one.

  DataFormat data_format_of(const Layer& layer) const;
};

/// A kernel that includes the input projection gets a signed permutation as its input weight when the case
/// has none. Throws Error if a declaration is wrong.
Backend adapt(UserKernel kernel);

}  // namespace seqparity
