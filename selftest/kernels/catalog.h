#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "selftest/kernels/kernels.h"
#include "selftest/kernels/pass.h"

namespace seqparity::selftest {

/// What a self-test kernel does in either pass: a function that ends up calling Pass::run(), or the engine in
/// a style.
class Body {
 public:
  template <std::invocable<Pass&> Function>
  Body(Function function) : function_(std::move(function)) {}
  Body(const Style& style);

  /// A backend that declares nothing yet.
  Backend backend(std::string name) const;

 private:
  std::function<void(Pass&)> function_;
};

/// Adds faulty kernels to a list. Each declares one layer in float32 with no claims, and must fail, unless
/// the calls that follow add() say otherwise.
class Faults {
 public:
  Faults(std::vector<SelftestKernel>& list, std::string_view kind) : list_(list), kind_(kind) {}

  /// `causes` are separated by commas.
  Faults& add(std::string_view name, const Layer& layer, std::string_view description,
              std::string_view causes, const Body& body);

  Faults& in(DType dtype);
  Faults& claims(Claim claim);
  /// An extra input, attribute or activation.
  Faults& takes(std::string_view extra);
  /// It takes networks, and perhaps dropout.
  Faults& stacks(bool drops = false);
  Faults& only_warns();
  Faults& needs_more(std::string_view reason);
  Faults& needs_large();

 private:
  std::vector<SelftestKernel>& list_;
  std::string_view kind_;
};

void add_layout_faults(std::vector<SelftestKernel>& list);
void add_formula_faults(std::vector<SelftestKernel>& list);
void add_cell_faults(std::vector<SelftestKernel>& list);
void add_numeric_faults(std::vector<SelftestKernel>& list);
void add_gradient_faults(std::vector<SelftestKernel>& list);
void add_memory_faults(std::vector<SelftestKernel>& list);
void add_schedule_faults(std::vector<SelftestKernel>& list);
void add_shortcut_faults(std::vector<SelftestKernel>& list);
void add_other_faults(std::vector<SelftestKernel>& list);
void add_wiring_faults(std::vector<SelftestKernel>& list);
void add_attention_faults(std::vector<SelftestKernel>& list);
/// A correct float32 network with a fixed mask.
Body dropping_rightly();
void add_correct_kernels(std::vector<SelftestKernel>& list);
void add_correct_attention_kernels(std::vector<SelftestKernel>& list);

}  // namespace seqparity::selftest
