#pragma once

#include <nanobind/nanobind.h>

#include "cases/backend.h"

namespace seqparity::python {

/// The backend for what Kernel._declared() gives. It needs the GIL for as long as it lives. Whatever the
/// Python side lets through, such as KeyboardInterrupt, leaves it as a nanobind::python_error.
Backend backend_for(nanobind::handle declared);

}  // namespace seqparity::python
