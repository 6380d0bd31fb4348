#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "cases/binding.h"

namespace seqparity::testing {

/// In float64, rounding is far below any slip in indexing.
inline void expect_close(const Result& got, const Result& want) {
  ASSERT_EQ(got.size(), want.size());
  for (const auto& [name, tensor] : want) {
    const std::vector<double> expected = tensor.values();
    const std::vector<double> actual = got.at(name).values();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const bool same = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
      if (same || std::abs(actual[i] - expected[i]) / (1 + std::abs(expected[i])) <= 1e-10) continue;
      ADD_FAILURE() << name << "[" << i << "] is " << actual[i] << ", not " << expected[i];
      break;
    }
  }
}

/// Through the typed calls, which validate.
inline Backend called_by_type(const Kernels<double>& kernels) {
  Backend backend;
  backend.forward = [&](const Call& call) {
    with_struct_of<double>(*call.layer, [&]<class Struct>(const Struct&) {
      forward(kernels, bound_to<Struct>(call), call.saved);
    });
  };
  backend.backward = [&](const Call& call) {
    with_struct_of<double>(*call.layer, [&]<class Struct>(const Struct&) {
      backward(kernels, bound_to<Struct>(call), *call.saved, bound_to<typename Struct::Gradients>(call));
    });
  };
  return backend;
}

}  // namespace seqparity::testing
