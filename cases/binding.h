#pragma once

#include "cases/backend.h"
#include "core/gated_recurrent_schedules.h"
#include "layers/typed/fields.h"

// From a Call to the typed structs. The buffers must hold the struct's scalar type.

namespace seqparity {
namespace binding {

template <class T>
void assign(const Call& call, const char* name, Matrix<T>& field) {
  const auto found = call.tensors.find(name);
  if (found == call.tensors.end()) return;
  field = {static_cast<T*>(found->second.data), found->second.shape[0], found->second.shape[1]};
}

template <class T>
void assign(const Call& call, const char* name, Vector<T>& field) {
  const auto found = call.tensors.find(name);
  if (found != call.tensors.end()) field = {static_cast<T*>(found->second.data), found->second.shape[0]};
}

inline void assign(const Call& call, const char* name, std::optional<double>& field) {
  field = call.attributes.number(name);
}

template <class Attribute>
void assign(const Call& call, const char* name, Attribute& field) {
  field = static_cast<Attribute>(call.attributes.choice(name));
}

}  // namespace binding

/// `Struct` is a layer's struct or its gradients.
template <class Struct>
Struct bound_to(const Call& call) {
  Struct result;
  fields(result, [&](const char* name, auto& field) { binding::assign(call, name, field); });
  if constexpr (requires { result.accumulate; }) result.accumulate = call.accumulate;
  return result;
}

/// The other way: the call that a layer's struct and its gradients stand for.
template <class Struct>
Call call_of(Struct layer, typename Struct::Gradients gradients) {
  Call call{.dtype = std::is_same_v<typename Struct::Scalar, float> ? DType::float32 : DType::float64,
            .accumulate = gradients.accumulate};
  const auto take = [&]<class Field>(const char* name, const Field& field) {
    if constexpr (requires { field.present(); }) {
      if (!field) return;
      Buffer& buffer =
          call.tensors[name] = {const_cast<void*>(static_cast<const void*>(field.data())), {field.size()}};
      if constexpr (requires { field.columns(); }) buffer.shape = {field.rows(), field.columns()};
    } else if constexpr (std::is_same_v<Field, std::optional<double>>) {
      call.attributes.number(name) = field;
    } else {
      call.attributes.choose(name, static_cast<int>(field));
    }
  };
  call.layer = &fields(layer, take);
  fields(gradients, take);
  return call;
}

template <class T>
void call_forward(const Kernels<T>& kernels, const Call& call) {
  with_struct_of<T>(*call.layer, [&]<class Struct>(const Struct&) {
    run_forward(kernels, bound_to<Struct>(call), call.saved, call.options);
  });
}

template <class T>
void call_backward(const Kernels<T>& kernels, const Call& call) {
  with_struct_of<T>(*call.layer, [&]<class Struct>(const Struct&) {
    run_backward(kernels, bound_to<Struct>(call), *call.saved, bound_to<typename Struct::Gradients>(call),
                 call.options);
  });
}

}  // namespace seqparity
