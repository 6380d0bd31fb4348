#pragma once

#include "harness/adapters/kernel_adapter.h"

namespace seqparity {

/// What a plug-in says of itself, unparsed, in a form that passes between processes.
struct PluginDescription {
  struct Kernel {
    std::string layer, dtype, tensors, limits, contract;
  };

  std::string convention, layout, claims, code_path, unavailable;
  bool recomputes_forward = false;
  std::vector<Kernel> kernels;

  std::string encode() const;
  /// Throws Error.
  static PluginDescription decode(std::string_view bytes);

  /// Without its functions. Throws Error.
  UserKernel parse(const std::string& name) const;
};

}  // namespace seqparity
