#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "cases/backend.h"
#include "layers/network.h"

namespace seqparity {

/// Computes one part of a network: forward, or backward if the call's `passes` say so.
using PartKernel = std::function<void(const Part&, const Call&)>;

/// Runs a network layer by layer, over elements of type T, on a kernel for single layers.
template <class T>
class NetworkPass {
 public:
  void forward(const Call& call, const PartKernel& kernel) {
    const Layer& network = *call.layer;
    const Buffer& output = call.tensors.at("hidden");
    rows_ = output.shape.front();
    width_ = output.shape.back() / network.sides();
    hidden_.resize(network.parts.size());
    saved_.resize(network.parts.size());
    inputs_.resize(network.depth());
    for (int index = 0; index < std::ssize(network.parts); ++index) {
      const Part& part = network.parts[index];
      hidden_[index].resize(rows_ * width_);
      kernel(part, call_of(call, index, false));
      const bool is_last = part.layer + 1 == network.depth();
      if (!is_last) inputs_[part.layer + 1].resize(rows_ * output.shape.back());
      T* all = is_last ? static_cast<T*>(output.data) : inputs_[part.layer + 1].data();
      for (Index row = 0; row < rows_; ++row)
        std::copy_n(&hidden_[index][row * width_], width_,
                    all + (row * network.sides() + part.side) * width_);
    }
  }

  void backward(const Call& call, const PartKernel& kernel) const {
    const Layer& network = *call.layer;
    const auto given = call.tensors.find("grad_hidden");
    const auto wanted = call.tensors.find("grad_input");
    const T* upstream = given != call.tensors.end() ? static_cast<const T*>(given->second.data) : nullptr;
    std::vector<T> from_above;
    for (int layer = network.depth() - 1; layer >= 0; --layer) {
      std::vector<T> total;
      for (int side = 0; side < network.sides(); ++side) {
        const int index = layer * network.sides() + side;
        Call own = call_of(call, index, true);
        std::vector<T> half(rows_ * width_);
        for (Index row = 0; upstream != nullptr && row < rows_; ++row)
          std::copy_n(upstream + (row * network.sides() + side) * width_, width_, &half[row * width_]);
        if (upstream != nullptr) own.tensors["grad_hidden"] = {half.data(), {rows_, width_}};
        const Shape shape = own.tensors.at("input").shape;
        std::vector<T> gradient(layer > 0 || wanted != call.tensors.end() ? element_count(shape) : 0);
        if (layer > 0 || wanted != call.tensors.end()) own.tensors["grad_input"] = {gradient.data(), shape};
        kernel(network.parts[index], own);
        side == 0 ? void(total = std::move(gradient)) : add(gradient, total.data());
      }
      from_above = std::move(total);
      upstream = from_above.data();
    }
    if (wanted == call.tensors.end()) return;
    T* to = static_cast<T*>(wanted->second.data);
    call.accumulate ? add(from_above, to) : void(std::copy(from_above.begin(), from_above.end(), to));
  }

 private:
  static void add(const std::vector<T>& terms, T* to) {
    for (const T& term : terms) {
      *to = *to + term;
      ++to;
    }
  }

  Call call_of(const Call& call, int index, bool backward) const {
    const Part& part = call.layer->parts[index];
    Call own{.layer = &call.layer->cell(),
             .dtype = call.dtype,
             .attributes = attributes_of(part, call.attributes),
             .accumulate = call.accumulate,
             .options = call.options,
             .saved = call.saved != nullptr ? &saved_[index] : nullptr,
             .passes = {!backward, backward}};
    for (const auto& [name, buffer] : call.tensors) {
      const TensorSpec& spec = call.layer->tensor(name);
      if (is_per_part(spec) ? spec.part == index : spec.role == Role::input) own.tensors[spec.own] = buffer;
    }
    if (part.layer > 0) own.tensors["input"] = {inputs_[part.layer].data(), call.tensors.at("hidden").shape};
    own.tensors["hidden"] = {hidden_[index].data(), {rows_, width_}};
    return own;
  }

  Index rows_ = 0;
  Index width_ = 0;
  // Backward only reads these, but a Call has no pointers to const.
  mutable std::vector<std::vector<T>> hidden_;  ///< Of each part.
  mutable std::vector<std::vector<T>> inputs_;  ///< Of each layer but the first.
  mutable std::vector<Saved> saved_;
};

/// The same for a call in any real type, keeping what backward needs in the call's Saved.
void run_network(const Call& call, bool backward, const PartKernel& kernel);

/// Makes a backend declare the networks of its layers, and run them on the kernels that it has.
void add_networks(Backend& backend);

}  // namespace seqparity
