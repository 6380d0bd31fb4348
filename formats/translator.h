#pragma once

#include "formats/forms.h"
#include "formats/two_biases.h"

// Where each of our elements lies in another library's tensors.

namespace seqparity {

/// The values of `offsets`; none if the tensors lack it.
std::vector<Index> offsets_in(const Tensors& tensors);

/// Copies between our tensors and a data format's, for one problem.
class Translator {
 public:
  /// Takes the layer and attributes from `subject`, which must outlive it. `offsets` only matter if the
  /// data format is not ours.
  Translator(const Case& subject, const DataFormat& data_format, const Sizes& sizes,
             std::vector<Index> offsets);

  Shape shape_of(const Form& form) const;
  /// Those of our tensors, the second bias included, that it holds under the case's attributes.
  std::vector<std::string> parts_of(const Form& form) const;

  enum class Padding : std::uint8_t { zeros, rubbish };
  /// What `ours` lacks counts as zeros. `dtype` is the case's.
  Tensor to_library(const Form& form, const Tensors& ours, DType dtype, Padding padding) const;
  /// `theirs` must have the elements of shape_of(). Adds those tensors to `ours` that are not there yet, in
  /// the type of `theirs`.
  void to_native(const Form& form, const Tensor& theirs, Tensors& ours) const;

  /// Whether there are rows, and no padding.
  bool fills_all_steps() const { return sizes_['T'] > 0 && sizes_['T'] == sizes_['N'] * data_format_.steps; }

  /// The columns of the gates that have a second bias start at 0 and end here.
  Index second_bias_columns() const;

 private:
  /// Element (i, j) is at native_start + i * native_stride + j in ours, and likewise in theirs.
  struct Block {
    std::string native;
    Index rows, columns;
    Index native_start, native_stride;
    Index start, row_stride, column_stride;
  };

  std::vector<Block> blocks_of(const Form& form) const;
  std::vector<Block> ragged_blocks(const std::string& native) const;
  /// As if the form held only the part with this suffix.
  std::vector<Block> part_blocks(const Form& form, const std::string& suffix) const;
  std::vector<Block> weight_blocks(const Form& form, const std::string& suffix) const;
  std::vector<Block> bias_blocks(const Form& form, const std::string& suffix) const;
  Shape native_shape(std::string_view name) const;
  Shape headed_shape(const Form& form) const;
  Shape ragged_shape(const Form& form) const;
  Shape bias_shape(const Form& form) const;

  const Case& subject_;
  const Layer& layer_;
  DataFormat data_format_;
  Sizes sizes_;
  std::vector<Index> offsets_;
  std::string gates_;  ///< Our letters, in our order.
};

}  // namespace seqparity
