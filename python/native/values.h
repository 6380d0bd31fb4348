#pragma once

#include <nanobind/nanobind.h>

#include "cases/case.h"
#include "formats/document.h"

// Tensors and cases in the plain forms that _arrays.py and _case.py describe. All of it needs the GIL.

namespace seqparity::python {

namespace nb = nanobind;

nb::tuple to_python(DType dtype, const Shape& shape, const void* elements);
nb::dict to_python(const Tensors& tensors);
Tensors tensors_from(nb::handle plain);

/// A DescribedCase. `metadata` gets the data format, and `tensors` and `wanted` must be in it.
nb::tuple describe(const Layer& layer, const DataFormat& data_format, Metadata metadata,
                   const nb::dict& tensors, const std::vector<std::string>& wanted);
/// In the case's own data format.
nb::tuple describe(const Case& subject);
/// Takes whatever a case's file may hold. Throws Error.
Case case_from_python(nb::handle plain);

/// A result of the case, in its data format.
nb::dict result_to_python(const Case& subject, const Result& result);
/// The readings of a result in the case's data format: see native_results(). Throws Error.
std::vector<Result> results_from_python(const Case& subject, nb::handle plain);

}  // namespace seqparity::python
