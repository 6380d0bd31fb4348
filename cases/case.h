#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cases/tensor.h"
#include "layers/data_format.h"
#include "layers/layer.h"

namespace seqparity {

/// Where a guarded run puts each tensor between its two inaccessible pages.
enum class Placement {
  aligned,     ///< At the start of a page, so that an access before it faults.
  misaligned,  ///< One element later.
  page_end,    ///< At the end of a page, so that an access past it faults.
  mixed,       ///< Each tensor in one of those ways, as its name and the case's seed have it.
};

/// One problem for one layer, with everything else that replays a failure.
struct Case {
  const Layer* layer = nullptr;
  DType dtype = DType::float32;  ///< Of every real tensor but the wide ones.
  Attributes attributes;
  Tensors tensors;  ///< Inputs and upstream gradients.

  std::vector<std::string> wanted;  ///< The tensors to return. Empty means those of default_wanted().
  bool inference = false;           ///< Forward saves nothing, and there is no backward.
  bool accumulate = false;          ///< Gradients are added to their buffers.
  Tensors initial;                  ///< With accumulate: the buffers' first contents, zeros if absent.
  int threads = 1;
  Placement placement = Placement::aligned;
  std::string contract;    ///< Empty means the backend's own, or that of the dtype.
  std::string property;    ///< The experiment to run on it, besides judging one call. May be empty.
  std::uint64_t seed = 0;  ///< For what the experiment draws.
  /// The kind of values that a generator drew, such as "ordinary". Empty for a user's data.
  std::string data;
  /// How the case's file and its results' files have their tensors. `tensors` is always in our own form.
  DataFormat data_format;
  /// Where a library adds two biases: both, as two rows, so that the bound can count them as two terms. A
  /// network's parts lie side by side. A column counts only while its rounded sum is what `bias` holds.
  /// Usually empty.
  Tensor bias_parts;

  Case() = default;
  /// With the layer's default attributes.
  Case(const Layer& of, DType type) : layer(&of), dtype(type), attributes(of.default_attributes()) {}

  const Tensor* find(std::string_view name) const { return seqparity::find(tensors, name); }
  bool streaming() const { return find(layer->stream_state) != nullptr; }
  bool has_upstream() const;
  /// Whether this case can have the tensor, given its attributes and inputs.
  bool allows(const TensorSpec& spec) const;
  /// All outputs but the intermediates and, if there is an upstream gradient, the gradient of each input that
  /// is present.
  std::vector<std::string> default_wanted() const;
  std::vector<std::string> wanted_names() const { return wanted.empty() ? default_wanted() : wanted; }
  bool wants_backward() const;
  /// Whether `bias_parts` counts for this element of `bias`.
  bool has_bias_parts(Index column, int part = 0) const;
  /// Whether any part of a network has the tensor that a single layer calls so.
  bool has_any(std::string_view own) const;

  bool operator==(const Case&) const = default;
};

/// The type of a tensor in a case whose own type is `dtype`.
DType type_of(const TensorSpec& spec, DType dtype);

/// The case with its real tensors rounded to another type.
Case converted(Case subject, DType dtype);

/// One part of a network as a single layer, with its parameters and states, and with the first contents of
/// their gradients. It has neither `input` nor `grad_hidden`, and names no wanted tensors.
Case part_of(const Case& network, int part);

/// Outputs and gradients by name.
using Result = Tensors;

/// Checks everything about a case, and gives its sizes. Throws Error.
Sizes validate(const Case& subject);
/// Whether validate() accepts it.
bool is_valid(const Case& subject);
/// Checks the names, types and shapes of a result. Real tensors may have any real type. Throws Error.
void validate(const Case& subject, const Result& result);

bool has_same_parameters(const Case& a, const Case& b);

/// The offsets that divide a ragged or batch-ordered tensor into sequences. A stream is one sequence.
std::vector<Index> offsets_of(const Case& subject, const TensorSpec& spec);
/// Of a layer that hides its state: how many elements the states of all its steps have together.
double state_elements(const Case& subject);

/// N, or B in a layer without offsets; 1 for a stream.
Index sequence_count(const Case& subject);

/// Where a row of a tensor lies. Both are -1 where they do not apply.
struct RowPlace {
  Index sequence = -1;
  Index step = -1;  ///< From 0, in the order of computation: with reverse, step 0 is a sequence's last row.
};
/// One entry a row; a vector is one row.
std::vector<RowPlace> row_places(const Case& subject, const TensorSpec& spec);

}  // namespace seqparity
