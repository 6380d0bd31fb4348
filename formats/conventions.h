#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cases/case.h"

// Layers as other libraries have them: docs/conventions.md gives the names and shapes. Those without
// conventions exist only in our own form, whatever the data format. Every translation is an exact copy of
// bits, but for the sum of two biases. Integer tensors are int64 in every convention.

namespace seqparity {

std::string_view name_of(Convention convention);
std::string_view name_of(Layout layout);
/// In any letter case. They throw Error, suggesting the nearest name.
Convention parse_convention(std::string_view name);
Layout parse_layout(std::string_view name);
/// The layout of a file or a kernel that names none.
Layout usual_layout(const Layer& layer, Convention convention);

/// The data format that applies to a layer: our own, unless it has conventions and this is one of them.
DataFormat data_format_for(const Layer& layer, const DataFormat& data_format);
/// Throws Error if the layer has conventions, but not this one.
void require_convention(const Layer& layer, Convention convention);
/// The attributes that a library has unless it is told otherwise.
Attributes default_attributes(const Layer& layer, Convention convention);

/// A tensor of a layer in a data format.
struct LibraryTensor {
  std::string name;  ///< In the library's own letter case, such as "Y_h" or "grad_weight_hh_l0".
  Role role = Role::input;
  bool integer = false;  ///< Offsets or lengths.
  bool optional = false;
  bool extra = false;                ///< It reaches only a kernel that names it.
  std::vector<std::string> natives;  ///< Our tensors that it holds, wholly or in part.
  bool wide = false;                 ///< It is float32 in a 16-bit case.

  DType type_in(DType dtype) const {
    if (integer) return DType::int64;
    return wide && size_of(dtype) == 2 ? DType::float32 : dtype;
  }
};

/// Inputs, outputs, upstream gradients and gradients.
std::vector<LibraryTensor> library_tensors(const Layer& layer, const DataFormat& data_format);

/// By its name in any letter case. Null if there is none.
const LibraryTensor* find_library_tensor(const std::vector<LibraryTensor>& specs, std::string_view name);

/// Why a tensor that the library has and we lack cannot be in a result. Unset for any other name.
std::optional<std::string> reason_not_judged(const Layer& layer, Convention convention,
                                             std::string_view name);
/// Why the library's types cannot hold the inputs of a valid case, if they cannot.
std::optional<std::string> reason_not_held(const Case& subject, const DataFormat& data_format);

/// The inputs and upstream gradients of a valid case, in `subject.data_format`. Padding holds finite rubbish,
/// or zeros in an upstream gradient. Two biases get `bias_parts` or, failing that, an exact split. Throws
/// Error if the case has a tensor that the convention lacks or cannot hold, or no input weight where it needs
/// one.
Tensors library_inputs(const Case& subject);
/// A result of the case, in `subject.data_format`, without what the convention lacks. Padding holds zeros.
Tensors library_result(const Case& subject, const Result& result);

/// Makes a case that still has a file's tensors the network that its attributes ask for. What they do not
/// give is read off the tensors' names. Throws Error.
void import_stack(Case& subject, bool depth_given, bool directions_given);
/// Puts `wanted` from the names of the case's data format into ours. Throws Error on an unknown one.
void import_wanted(Case& subject);
/// Gives a case that has only its layer, type, attributes and data format the tensors that a library has,
/// under names in any letter case, and puts `wanted` into our names. Throws Error in the library's terms.
void import_library_inputs(Case& subject, Tensors theirs);
/// A library's result for a valid case, in our form; padded rows are ignored. The gradients of two biases are
/// two answers for one `grad_bias`: where they differ there are two results, and both must be judged. Throws
/// Error in the library's terms.
std::vector<Result> native_results(const Case& subject, Tensors theirs);

}  // namespace seqparity
