#include "selftest/kernels/pass.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "reference/backend.h"
#include "selftest/kernels/engine/engine.h"

namespace seqparity::selftest {

void Pass::run() {
  static const Backend plain = reference::backend();
  backward ? plain.backward(call) : plain.forward(call);
  write_back();
}

void Pass::run(const Style& style) {
  run_engine(style, call, backward);
  write_back();
}

void Pass::write_back() {
  for (; !write_backs_.empty(); write_backs_.pop_back()) write_backs_.back()();
}

bool Pass::writes(std::string_view name) const {
  return has(name) && call.layer->tensor(name).role == (backward ? Role::gradient : Role::output);
}

Matrix<float> Pass::operator[](std::string_view name) const {
  const auto found = call.tensors.find(name);
  if (found == call.tensors.end()) return {};
  const Shape& shape = found->second.shape;
  return {static_cast<float*>(found->second.data), shape.size() == 1 ? 1 : shape.front(), shape.back()};
}

Matrix<float> Pass::result(std::string_view name) const {
  return writes(name) ? (*this)[name] : Matrix<float>();
}

Offsets Pass::offsets(std::string_view name) const {
  const Buffer& buffer = call.tensors.at(std::string(name));
  return {static_cast<const Index*>(buffer.data), buffer.shape.front()};
}

void Pass::drop(std::string_view name) { call.tensors.erase(std::string(name)); }

Matrix<float> Pass::replace(std::string_view name, Tensor tensor) {
  Tensor& owned = owned_.emplace_back(std::move(tensor));
  call.tensors[std::string(name)] = {owned.bytes().data(), owned.shape()};
  return (*this)[name];
}

Matrix<float> Pass::copy(std::string_view name) {
  if (!has(name)) return {};
  const Buffer& buffer = call.tensors.find(name)->second;
  Tensor tensor(call.dtype, buffer.shape);
  std::copy_n(static_cast<const std::byte*>(buffer.data), tensor.bytes().size(), tensor.bytes().data());
  return replace(name, std::move(tensor));
}

void Pass::remap(std::string_view name, const Shape& shape, const std::function<Index(Index, Index)>& place) {
  float* callers = (*this)[name].data();
  const Matrix<float> kernels = replace(name, Tensor(DType::float32, shape));
  std::vector<Index> places(kernels.size());
  for (Index i = 0; i < kernels.size(); ++i) {
    places[i] = place(i / kernels.columns(), i % kernels.columns());
    if (places[i] >= 0) kernels.data()[i] = callers[places[i]];
  }
  if (!writes(name)) return;
  write_backs_.emplace_back([callers, kernels, places = std::move(places)] {
    for (Index i = 0; i < kernels.size(); ++i) {
      if (places[i] >= 0) callers[places[i]] = kernels.data()[i];
    }
  });
}

void Pass::remap(std::string_view name, const std::function<Index(Index, Index)>& place) {
  if (has(name)) remap(name, Shape(call.tensors.find(name)->second.shape), place);
}

void Pass::remap_rows(std::string_view name, const std::vector<Index>& rows) {
  if (!has(name)) return;
  const Index columns = (*this)[name].columns();
  remap(name, {std::ssize(rows), columns},
        [&](Index row, Index column) { return rows[row] * columns + column; });
}

void Pass::convert(DType dtype) {
  const DType original = std::exchange(call.dtype, dtype);
  for (auto& [name, buffer] : call.tensors) {
    if (call.layer->tensor(name).integer()) continue;
    Tensor& converted = owned_.emplace_back(dtype, buffer.shape);
    void* callers = std::exchange(buffer.data, converted.bytes().data());
    if (!writes(name) || (backward && call.accumulate)) {
      for (Index i = 0; i < converted.size(); ++i) converted.set(i, load(original, callers, i));
    }
    if (!writes(name)) continue;
    write_backs_.emplace_back([original, callers, &converted] {
      for (Index i = 0; i < converted.size(); ++i) store(original, callers, i, converted.get(i));
    });
  }
}

std::vector<Index> first_indices(Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), Index{0});
  return indices;
}

std::vector<Index> inverse(const std::vector<Index>& order) {
  std::vector<Index> result(order.size());
  for (Index i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

}  // namespace seqparity::selftest
