#pragma once

#include <nanobind/nanobind.h>

namespace seqparity::python {

/// Adds run_module_layer(), as _native.pyi describes it.
void define_module_layer(nanobind::module_& module);

}  // namespace seqparity::python
