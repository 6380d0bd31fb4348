#include <algorithm>

#include "core/text.h"
#include "harness/properties/experiments.h"

namespace seqparity::experiments {
namespace {

constexpr Index kElements = (Index{1} << 31) + (Index{1} << 16);
constexpr Index kFillerLength = 1000;

/// The subject with filler sequences of zeros after its first one.
class Enlarged {
 public:
  explicit Enlarged(const Case& subject) : subject_(subject), small_(validate(subject)), sizes_(small_) {
    const bool ragged = small_.known('N');
    Index widest = 1;
    for (const TensorSpec& spec : subject.layer->tensors) {
      const bool used = spec.gradient_of.empty() && !spec.optional && !spec.integer();
      if (used && spec.rows != Rows::shared)
        widest = std::max(widest, subject.layer->shape_of(spec, small_).back());
    }
    fillers_ = kElements / widest / (ragged ? kFillerLength : 1) + 1;
    sizes_[ragged ? 'N' : 'B'] += fillers_;
    for (const TensorSpec& spec : subject.layer->tensors) {
      if (spec.role != Role::input || spec.rows != Rows::ragged) continue;
      // The filler rows all go to the first input, so that its own indices pass the limit too.
      if (filled_offsets_.empty()) {
        filled_offsets_ = spec.offsets;
        sizes_[spec.shape[0].symbol] += fillers_ * kFillerLength;
      }
    }
  }

  Shape shape_of(const TensorSpec& spec) const { return subject_.layer->shape_of(spec, sizes_); }

  Tensor offsets(const TensorSpec& spec) const {
    const Offsets small = subject_.find(spec.name)->indices();
    const Index length = spec.name == filled_offsets_ ? kFillerLength : 0;
    std::vector<Index> offsets = {0};
    for (Index i = 0; i <= fillers_; ++i) offsets.push_back(small[1] + i * length);
    for (Index s = 2; s < small.size(); ++s) offsets.push_back(small[s] + fillers_ * length);
    return Tensor::of_indices(offsets);
  }

  /// Calls copy(bytes into the small tensor, bytes into the large one, count) for its head and its tail.
  template <class Copy>
  void for_each_end(const TensorSpec& spec, const Tensor& small, const Copy& copy) const {
    const Index element = size_of(small.dtype());
    const Index head = spec.rows == Rows::shared
                           ? small.size()
                           : std::ssize(fuzz::rows_of(subject_, spec, {fuzz::pieces_of(subject_).front()})) *
                                 small.columns();
    const Index tail = small.size() - head;
    copy(0, 0, head * element);
    copy(head * element, (element_count(shape_of(spec)) - tail) * element, tail * element);
  }

 private:
  const Case& subject_;
  Sizes small_, sizes_;
  Index fillers_ = 0;
  std::string filled_offsets_;
};

bool applies(const Case& subject) {
  return subject.inference && !subject.streaming() && sequence_count(subject) > 1;
}

}  // namespace

double large_indices_memory(const Case& subject) {
  if (!applies(subject)) return 0;
  const Enlarged enlarged(subject);
  double bytes = 0;
  for (const TensorSpec& spec : subject.layer->tensors) {
    if (spec.role == Role::output && (!spec.optional || contains(subject.wanted_names(), spec.name))) {
      bytes += static_cast<double>(element_count(enlarged.shape_of(spec)) * size_of(subject.dtype));
    }
  }
  return bytes;
}

void large_indices(CheckedCase& checked) {
  const Case& subject = checked.subject;
  if (!applies(subject)) return;
  const Enlarged enlarged(subject);
  std::map<std::string, GuardedBuffer> buffers;
  Call call = make_call(subject, false, [&](const TensorSpec& spec, const Shape&, const Tensor* contents) {
    const Index element = size_of(type_of(spec, subject.dtype));
    const Index bytes = element_count(enlarged.shape_of(spec)) * element;
    std::byte* large =
        buffers.try_emplace(spec.name, spec.name, bytes, element, placement_of(subject, spec.name))
            .first->second.bytes()
            .data();
    if (contents != nullptr && spec.integer()) {
      std::copy_n(enlarged.offsets(spec).bytes().begin(), bytes, large);
    } else if (contents != nullptr) {
      enlarged.for_each_end(spec, *contents, [&](Index from, Index to, Index count) {
        std::copy_n(contents->bytes().begin() + from, count, large + to);
      });
    }
    return large;
  });
  for (auto& [name, buffer] : call.tensors) buffer.shape = enlarged.shape_of(subject.layer->tensor(name));
  call_kernel(checked.backend, call, Direction::forward, checked.watch);

  Result ends = part_of(subject, checked.result, fuzz::pieces_of(subject));
  for (auto& [name, tensor] : ends) {
    const std::byte* large = buffers.at(name).bytes().data();
    enlarged.for_each_end(subject.layer->tensor(name), tensor,
                          [&, &small = tensor](Index to, Index from, Index count) {
                            std::copy_n(large + from, count, small.bytes().begin() + to);
                          });
  }
  checked.require_bound("large_indices", subject, ends,
                        "with over 2^31 elements of zeros after the first sequence",
                        {"index_overflow", "it goes wrong only in a tensor of more than 2^31 elements"});
}

}  // namespace seqparity::experiments
