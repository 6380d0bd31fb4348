#include "formats/translator.h"

#include <algorithm>
#include <cstring>

#include "core/text.h"
#include "formats/library_attributes.h"
#include "layers/network.h"

namespace seqparity {
namespace {

/// Of either sign and 2 to 6 in size: loud beside ordinary data, but finite, since a mask may multiply it by
/// 0.
double rubbish_at(Index at) {
  const std::uint64_t bits = (static_cast<std::uint64_t>(at) + 1) * 0x9e3779b97f4a7c15 >> 57;
  return (bits % 2 == 0 ? 1 : -1) * (2 + static_cast<double>(bits) / 32);
}

std::string prefix_of(const Form& form) {
  return form.role == Role::input || form.role == Role::output ? "" : "grad_";
}

}  // namespace

std::vector<Index> offsets_in(const Tensors& tensors) {
  const Tensor* offsets = find(tensors, "offsets");
  return offsets == nullptr ? std::vector<Index>()
                            : std::vector<Index>(offsets->indices().begin(), offsets->indices().end());
}

Translator::Translator(const Case& subject, const DataFormat& data_format, const Sizes& sizes,
                       std::vector<Index> offsets)
    : subject_(subject),
      layer_(*subject.layer),
      data_format_(data_format_for(layer_, data_format)),
      sizes_(sizes),
      offsets_(std::move(offsets)),
      gates_(data_format_.native() || layer_.hides_state() ? "" : layer_.tensor("input").blocks) {
  for (std::size_t s = 1; s < offsets_.size(); ++s)
    data_format_.steps = std::max(data_format_.steps, offsets_[s] - offsets_[s - 1]);
}

Index Translator::second_bias_columns() const {
  return columns_with_second_bias(subject_, data_format_.convention, std::ssize(gates_) * sizes_['D']);
}

Shape Translator::native_shape(std::string_view name) const {
  return layer_.shape_of(layer_.tensor(without_part(name).ends_with(kSecondBias) ? "bias" : name), sizes_);
}

Shape Translator::ragged_shape(const Form& form) const {
  Shape packed = native_shape(form.natives.front());
  if (data_format_.layout == Layout::packed) return packed;
  const bool time_major = data_format_.layout == Layout::time_major;
  Shape shape = {sizes_['N'], data_format_.steps, packed.back()};
  if (time_major) std::swap(shape[0], shape[1]);
  // ONNX's output has an axis for the direction.
  if (data_format_.convention == Convention::onnx && form.natives.front().ends_with("hidden")) {
    shape.back() /= layer_.sides();
    shape.insert(shape.begin() + (time_major ? 1 : 2), layer_.sides());
  }
  return shape;
}

Shape Translator::headed_shape(const Form& form) const {
  const std::string& native = form.natives.front();
  Shape shape = form.kind == Form::Kind::ragged ? ragged_shape(form) : native_shape(native);
  shape.pop_back();
  const LibraryTerms* terms = terms_of(layer_, data_format_.convention);
  if (form.kind == Form::Kind::ragged && data_format_.layout == Layout::packed && terms != nullptr &&
      terms->packed_as_one)
    shape.insert(shape.begin(), 1);
  const bool other = !form.axes_instead.empty() && sizes_.known(layer_.tensor(native).shape.back().instead);
  for (const std::string& axis : split(other ? form.axes_instead : form.axes, ' '))
    shape.push_back(Extent::along(axis).value(sizes_));
  return shape;
}

Shape Translator::bias_shape(const Form& form) const {
  const Index columns = std::ssize(gates_) * sizes_['D'];
  if (data_format_.convention == Convention::onnx) return {layer_.sides(), 2 * columns};
  return form.biases.size() == 2 && second_bias_columns() > 0 ? Shape{2, columns} : Shape{columns};
}

Shape Translator::shape_of(const Form& form) const {
  const bool onnx = data_format_.convention == Convention::onnx;
  const bool keras = data_format_.convention == Convention::keras;
  if (!form.axes.empty()) return headed_shape(form);
  if (form.kind == Form::Kind::ragged) return ragged_shape(form);
  if (form.kind == Form::Kind::bias) return bias_shape(form);
  if (form.kind == Form::Kind::boundaries)
    return {sizes_['N'] + (data_format_.layout == Layout::packed ? 1 : 0)};
  Shape shape = native_shape(form.natives.front());
  if (form.kind == Form::Kind::weight) {
    shape.back() = std::ssize(gates_) * sizes_['D'];
    if (!keras) std::swap(shape[0], shape[1]);
  }
  if (form.kind == Form::Kind::projection) std::swap(shape[0], shape[1]);
  // The axis for the direction.
  if (form.kind == Form::Kind::state ? !keras : onnx) {
    const bool second = onnx && form.kind == Form::Kind::state && data_format_.layout == Layout::batch_major;
    shape.insert(shape.begin() + (second ? 1 : 0), std::ssize(form.suffixes));
  }
  return shape;
}

std::vector<Translator::Block> Translator::ragged_blocks(const std::string& native) const {
  const Index columns = native_shape(native).back();
  if (data_format_.layout == Layout::packed)
    return {{native, sizes_['T'], columns, 0, columns, 0, columns, 1}};
  const bool time_major = data_format_.layout == Layout::time_major;
  std::vector<Block> blocks;
  // There, ONNX's axis for the direction comes before that of the sequences.
  const bool apart = time_major && data_format_.convention == Convention::onnx && native.ends_with("hidden");
  const Index width = columns / (apart ? layer_.sides() : 1);
  for (Index s = 0; s < sizes_['N']; ++s) {
    for (Index first = 0; first < columns; first += width) {
      blocks.push_back({native, offsets_[s + 1] - offsets_[s], width, offsets_[s] * columns + first, columns,
                        first * sizes_['N'] + s * (time_major ? 1 : data_format_.steps) * width,
                        (time_major ? sizes_['N'] : 1) * columns, 1});
    }
  }
  return blocks;
}

std::vector<Translator::Block> Translator::weight_blocks(const Form& form, const std::string& suffix) const {
  const Index width = sizes_['D'];
  const std::string ours = form.kind == Form::Kind::peephole ? layer_.tensor("peephole").blocks : gates_;
  const std::string order = block_order(layer_, ours, data_format_.convention);
  const bool transposed = form.kind == Form::Kind::weight && data_format_.convention != Convention::keras;
  std::vector<Block> blocks;
  for (Index place = 0; place < std::ssize(order); ++place) {
    // A gate that the first tensor lacks has one of its own.
    const bool apart = form.own.size() == 2 && !contains(layer_.tensor(form.own[0]).blocks, order[place]);
    const std::string native = form.own[apart ? 1 : 0] + suffix;
    const Shape shape = native_shape(native);
    const Index rows = shape.size() == 1 ? 1 : shape.front();
    const Index first = apart ? 0 : static_cast<Index>(ours.find(order[place])) * width;
    blocks.push_back({native, rows, width, first, shape.back(), place * width * (transposed ? rows : 1),
                      transposed ? 1 : std::ssize(order) * width, transposed ? rows : 1});
  }
  return blocks;
}

std::vector<Translator::Block> Translator::bias_blocks(const Form& form, const std::string& suffix) const {
  const Index width = sizes_['D'];
  std::vector<Block> blocks;
  for (const char which : form.biases) {
    if (which == '2' && second_bias_columns() == 0) break;
    for (const char gate : block_order(layer_, gates_, data_format_.convention)) {
      const Index first = static_cast<Index>(gates_.find(gate)) * width;
      const bool apart = which == '2' && first >= second_bias_columns();
      blocks.push_back({text(prefix_of(form),
                             which == '1' ? "bias"
                             : apart      ? "state_bias"
                                          : kSecondBias,
                             suffix),
                        1, width, apart ? 0 : first, 0, std::ssize(blocks) * width, 0, 1});
    }
  }
  return blocks;
}

std::vector<Translator::Block> Translator::part_blocks(const Form& form, const std::string& suffix) const {
  if (form.kind == Form::Kind::weight || form.kind == Form::Kind::peephole)
    return weight_blocks(form, suffix);
  if (form.kind == Form::Kind::bias) return bias_blocks(form, suffix);
  const std::string native = form.own.front() + suffix;
  const Shape shape = native_shape(native);
  if (form.kind == Form::Kind::projection) return {{native, shape[0], shape[1], 0, shape[1], 0, 1, shape[0]}};
  if (form.kind == Form::Kind::state) return {{native, shape[0], shape[1], 0, shape[1], 0, shape[1], 1}};
  return {{native, 1, element_count(shape), 0, 0, 0, 0, 1}};
}

std::vector<Translator::Block> Translator::blocks_of(const Form& form) const {
  if (form.kind == Form::Kind::ragged) return ragged_blocks(form.natives.front());
  const Index count = std::ssize(form.suffixes);
  const Index size = element_count(shape_of(form)) / count;
  const bool interleaved = form.kind == Form::Kind::state && data_format_.convention == Convention::onnx &&
                           data_format_.layout == Layout::batch_major;
  std::vector<Block> blocks;
  for (Index slot = 0; slot < count; ++slot) {
    for (Block& block : part_blocks(form, form.suffixes[slot])) {
      block.start += slot * (interleaved ? block.columns : size);
      block.row_stride *= interleaved ? count : 1;
      blocks.push_back(std::move(block));
    }
  }
  return blocks;
}

std::vector<std::string> Translator::parts_of(const Form& form) const {
  if (form.kind != Form::Kind::bias) return form.natives;
  std::vector<std::string> parts;
  for (const Block& block : blocks_of(form)) {
    if (!contains(parts, block.native)) parts.push_back(block.native);
  }
  return parts;
}

Tensor Translator::to_library(const Form& form, const Tensors& ours, DType dtype, Padding padding) const {
  if (form.kind == Form::Kind::boundaries) {
    if (data_format_.layout == Layout::packed) return Tensor::of_indices(offsets_);
    std::vector<Index> lengths;
    for (std::size_t s = 1; s < offsets_.size(); ++s) lengths.push_back(offsets_[s] - offsets_[s - 1]);
    return Tensor::of_indices(lengths);
  }
  // Bits are copied in our type, and only then narrowed.
  const TensorSpec* spec = layer_.find_tensor(form.natives.front());
  Tensor theirs(spec != nullptr ? type_of(*spec, dtype) : form.type_in(dtype), shape_of(form));
  if (form.kind == Form::Kind::ragged && data_format_.layout != Layout::packed &&
      padding == Padding::rubbish) {
    for (Index at = 0; at < theirs.size(); ++at) theirs.set(at, rubbish_at(at));
  }
  const Index element = size_of(theirs.dtype());
  for (const Block& block : blocks_of(form)) {
    const Tensor* native = find(ours, block.native);
    for (Index i = 0; native != nullptr && i < block.rows; ++i) {
      for (Index j = 0; j < block.columns; ++j) {
        std::memcpy(&theirs.bytes()[(block.start + i * block.row_stride + j * block.column_stride) * element],
                    &native->bytes()[(block.native_start + i * block.native_stride + j) * element], element);
      }
    }
  }
  if (theirs.dtype() != form.type_in(dtype)) theirs = theirs.converted(form.type_in(dtype));
  return theirs;
}

void Translator::to_native(const Form& form, const Tensor& theirs, Tensors& ours) const {
  for (const std::string& part : parts_of(form)) ours.try_emplace(part, theirs.dtype(), native_shape(part));
  const Index element = size_of(theirs.dtype());
  for (const Block& block : blocks_of(form)) {
    Tensor& native = ours.at(block.native);
    for (Index i = 0; i < block.rows; ++i) {
      for (Index j = 0; j < block.columns; ++j) {
        std::memcpy(&native.bytes()[(block.native_start + i * block.native_stride + j) * element],
                    &theirs.bytes()[(block.start + i * block.row_stride + j * block.column_stride) * element],
                    element);
      }
    }
  }
}

}  // namespace seqparity
