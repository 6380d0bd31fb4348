#pragma once

#include <functional>
#include <list>
#include <string_view>
#include <vector>

#include "cases/backend.h"
#include "selftest/kernels/engine/style.h"

namespace seqparity::selftest {

/// One forward or backward call, which a self-test kernel alters before and after a correct kernel runs it.
/// Methods that take the name of a tensor do nothing if the call lacks it. Views are of float32 tensors, and
/// show a vector as one row.
class Pass {
 public:
  Pass(Call original, bool is_backward) : call(std::move(original)), backward(is_backward) {}

  Call call;
  const bool backward;

  /// With the reference loops.
  void run();
  /// With the engine. The two passes of a self-test kernel must both use it, or neither.
  void run(const Style& style);
  /// Hands remapped and converted results to the caller. run() ends with it.
  void write_back();

  bool has(std::string_view name) const { return call.tensors.contains(name); }
  Matrix<float> operator[](std::string_view name) const;
  /// Absent unless this pass writes the tensor.
  Matrix<float> result(std::string_view name) const;
  Offsets offsets(std::string_view name = "offsets") const;
  Index sequences() const { return offsets().size() - 1; }
  Index length(Index sequence) const { return offsets()[sequence + 1] - offsets()[sequence]; }
  Index width() const { return (*this)["hidden"].columns(); }

  void drop(std::string_view name);
  /// Gives the kernel this tensor, whether or not the call had one of that name. The caller never sees it.
  Matrix<float> replace(std::string_view name, Tensor tensor);
  /// Replaces the tensor with a copy of itself.
  Matrix<float> copy(std::string_view name);

  /// The kernel's element (row, column) becomes the caller's element of the flat index `place(row, column)`.
  /// Where that is negative, the kernel reads zero and its write is lost.
  void remap(std::string_view name, const std::function<Index(Index, Index)>& place);
  /// The same for whole rows: the kernel's row i is the caller's rows[i], and there may be more or fewer.
  void remap_rows(std::string_view name, const std::vector<Index>& rows);
  /// The kernel computes in this type, and its results are rounded to the caller's.
  void convert(DType dtype);

 private:
  bool writes(std::string_view name) const;
  void remap(std::string_view name, const Shape& shape, const std::function<Index(Index, Index)>& place);

  std::list<Tensor> owned_;
  std::vector<std::function<void()>> write_backs_;
};

/// 0, 1, ... count - 1
std::vector<Index> first_indices(Index count);
/// The inverse of a permutation.
std::vector<Index> inverse(const std::vector<Index>& order);

}  // namespace seqparity::selftest
