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
