#pragma once

#include <nanobind/nanobind.h>

#include "cases/backend.h"

namespace seqparity::python {

/// What the Python side let through, such as KeyboardInterrupt. It is no std::exception, which would count as
/// the kernel's refusal.
struct Escaped {
  nanobind::python_error error;
};

/// The backend for what Kernel._declared() gives. It needs the GIL for as long as it lives, and its calls may
/// throw Escaped.
Backend backend_for(nanobind::handle declared);

}  // namespace seqparity::python
