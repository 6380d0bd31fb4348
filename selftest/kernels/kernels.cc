#include "selftest/kernels/kernels.h"

#include "selftest/kernels/catalog.h"

namespace seqparity {

const std::vector<SelftestKernel>& selftest_kernels() {
  static const std::vector<SelftestKernel> all = [] {
    std::vector<SelftestKernel> list;
    selftest::add_layout_faults(list);
    selftest::add_formula_faults(list);
    selftest::add_cell_faults(list);
    selftest::add_numeric_faults(list);
    selftest::add_gradient_faults(list);
    selftest::add_memory_faults(list);
    selftest::add_schedule_faults(list);
    selftest::add_shortcut_faults(list);
    selftest::add_other_faults(list);
    selftest::add_wiring_faults(list);
    selftest::add_attention_faults(list);
    selftest::add_correct_kernels(list);
    selftest::add_correct_attention_kernels(list);
    return list;
  }();
  return all;
}

}  // namespace seqparity
