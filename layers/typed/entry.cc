#include "core/layers.h"

#include <array>
#include <bit>
#include <cstdint>

#include "core/gated_recurrent_schedules.h"
#include "core/text.h"
#include "layers/typed/fields.h"
#include "layers/validate.h"

namespace seqparity {
namespace {

/// The fields of one public call, gathered for validation without allocating.
class Gathered {
 public:
  template <class T>
  void add(std::string_view name, const Matrix<T>& matrix) {
    if (matrix)
      add(name, matrix.data(), {matrix.rows(), matrix.columns()}, 2, sizeof(T), !std::is_const_v<T>);
  }
  template <class T>
  void add(std::string_view name, const Vector<T>& vector) {
    if (vector) add(name, vector.data(), {vector.size(), 1}, 1, sizeof(T), !std::is_const_v<T>);
  }
  void add(std::string_view name, const std::optional<double>& number) {
    attributes_.number(name) = number;
    if (number) mix(std::bit_cast<Index>(*number) ^ static_cast<Index>(std::hash<std::string_view>()(name)));
  }
  template <class Attribute>
  void add(std::string_view name, const Attribute& value) {
    attributes_.choose(name, static_cast<int>(value));
    mix(static_cast<Index>(value));
  }

  void allow_in_place(const std::array<std::string_view, 2>& input_and_output) {
    in_place_ = input_and_output;
  }

  void validate_for(const Layer& layer, bool in_table, const std::vector<std::string>& extras,
                    const Options& options) {
    if (!in_table) throw Error(text(layer.name, ": this backend does not have the layer"));
    for (std::size_t i = 0; i < count_; ++i) {
      if (arguments_[i].data == nullptr && shapes_[i][0] != 0 && shapes_[i][1] != 0) {
        throw Error(text(layer.name, ": ", arguments_[i].name, " has a null pointer, but its shape is ",
                         describe(arguments_[i].shape)));
      }
    }
    validate(layer, attributes_, {arguments_.data(), count_});
    for (const TensorSpec& spec : layer.tensors) {
      if (spec.role == Role::output && !spec.optional && !has(spec.name)) {
        throw Error(text(layer.name, ": the output ", spec.name, " is missing"));
      }
    }
    check_extras(layer, extras);
    check_overlaps(layer);
    if (options.threads < 1) {
      throw Error(text(layer.name, ": threads must be at least 1, but is ", options.threads));
    }
  }

  /// Tells one forward call from another, by the fields added so far. Never 0.
  std::uint64_t signature() const { return hash_ | 1; }

 private:
  static constexpr std::size_t kMostTensors = 32;

  struct Memory {
    std::uintptr_t begin, end;
    bool written;
  };

  void add(std::string_view name, const void* data, std::array<Index, 2> shape, std::size_t rank,
           std::size_t element_size, bool written) {
    shapes_.at(count_) = shape;
    arguments_[count_] = {name, {shapes_[count_].data(), rank}, data};
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    memory_[count_++] = {begin, begin + element_size * shape[0] * shape[1], written};
    mix(static_cast<Index>(std::hash<std::string_view>()(name)));
    mix(shape[0]);
    mix(shape[1]);
    if (data == nullptr || shape[0] == 0) return;
    if (!name.ends_with("offsets")) {
      // The layers of a stack may differ in nothing but where their outputs are. Inputs are free to move.
      if (written) mix(static_cast<Index>(begin));
    } else if (!written) {
      for (Index i = 0; i < shape[0]; ++i) mix(static_cast<const Index*>(data)[i]);
    }
  }

  void mix(Index value) {
    hash_ = (hash_ ^ static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
    hash_ ^= hash_ >> 29;
  }

  bool has(std::string_view name) const {
    return std::any_of(arguments_.begin(), arguments_.begin() + count_,
                       [&](const Argument& argument) { return argument.name == name; });
  }

  void check_extras(const Layer& layer, const std::vector<std::string>& extras) const {
    const auto require = [&](std::string_view name) {
      if (!contains(extras, name)) throw Error(text(layer.name, ": this backend has no ", name));
    };
    for (const TensorSpec& spec : layer.tensors) {
      if (spec.extra && spec.role == Role::input && has(spec.name)) require(spec.name);
    }
    for (const AttributeSpec& spec : layer.attributes) {
      if (spec.is_extra_in(attributes_)) require(name_of(attributes_.function(spec.name).kind));
    }
    for (const AttributeSpec& spec : layer.extra_attributes) {
      if (spec.kind == AttributeSpec::Kind::number && spec.parameter_of.empty() &&
          attributes_.number(spec.name))
        require(spec.name);
    }
  }

  void check_overlaps(const Layer& layer) const {
    for (std::size_t i = 0; i < count_; ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        const Memory& a = memory_[i];
        const Memory& b = memory_[j];
        if (a.begin == b.begin && in_place_ == std::array{arguments_[j].name, arguments_[i].name}) continue;
        if ((a.written || b.written) && std::max(a.begin, b.begin) < std::min(a.end, b.end)) {
          throw Error(text(layer.name, ": ", arguments_[i].name, " overlaps ", arguments_[j].name,
                           ", but what a call writes needs memory of its own"));
        }
      }
    }
  }

  Attributes attributes_;
  std::array<Argument, kMostTensors> arguments_{};
  std::array<std::array<Index, 2>, kMostTensors> shapes_{};
  std::array<Memory, kMostTensors> memory_{};
  std::array<std::string_view, 2> in_place_;
  std::size_t count_ = 0;
  std::uint64_t hash_ = 0;
};

template <class Struct>
decltype(auto) gather(Struct copy, Gathered& gathered) {
  return fields(copy, [&](const char* name, const auto& field) { gathered.add(name, field); });
}

}  // namespace

template <class LayerArguments>
void forward(const Kernels<typename LayerArguments::Scalar>& kernels, const LayerArguments& layer,
             Saved* saved, const Options& options) {
  Gathered gathered;
  if (saved == nullptr) gathered.allow_in_place(kInPlace<LayerArguments>);
  gathered.validate_for(gather(layer, gathered), has_layer<LayerArguments>(kernels), kernels.extras, options);
  if (saved != nullptr) SavedAccess::signature(*saved) = 0;
  run_forward(kernels, layer, saved, options);
  if (saved != nullptr) SavedAccess::signature(*saved) = gathered.signature();
}

template <class LayerArguments>
void backward(const Kernels<typename LayerArguments::Scalar>& kernels, const LayerArguments& layer,
              const Saved& saved, const typename LayerArguments::Gradients& gradients,
              const Options& options) {
  Gathered gathered;
  const Layer& description = gather(layer, gathered);
  const std::uint64_t signature = gathered.signature();
  gather(gradients, gathered);
  gathered.validate_for(description, has_layer<LayerArguments>(kernels), kernels.extras, options);
  if (const std::uint64_t found = SavedAccess::signature(saved); found != signature) {
    throw Error(text(description.name, ": backward needs the Saved of this layer's forward call, but got ",
                     found == 0 ? "one that no call has filled"
                                : "that of a call with other output buffers, shapes, offsets or attributes"));
  }
  run_backward(kernels, layer, saved, gradients, options);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template's name.
#define SEQPARITY_INSTANTIATE_FOR(Struct, T)                                                             \
  template void forward(const Kernels<T>&, const Struct<T>&, Saved*, const Options&);                    \
  template void backward(const Kernels<T>&, const Struct<T>&, const Saved&, const Struct<T>::Gradients&, \
                         const Options&);
// NOLINTEND(bugprone-macro-parentheses)
#define SEQPARITY_INSTANTIATE(Struct) \
  SEQPARITY_INSTANTIATE_FOR(Struct, float) SEQPARITY_INSTANTIATE_FOR(Struct, double)

SEQPARITY_INSTANTIATE(Gru)
SEQPARITY_INSTANTIATE(GatedRecurrent)
SEQPARITY_INSTANTIATE(Lstm)
SEQPARITY_INSTANTIATE(Rnn)
SEQPARITY_INSTANTIATE(LstmStep)
SEQPARITY_INSTANTIATE(SeqConcat)
SEQPARITY_INSTANTIATE(OuterProduct)
SEQPARITY_INSTANTIATE(LinearAttention)

}  // namespace seqparity
