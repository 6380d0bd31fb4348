#pragma once

#include "cases/backend.h"
#include "fuzz/layouts.h"

// Brings what a generator drew inside a kernel's limits. What is inside already stays, and draws nothing.

namespace seqparity::fuzz {

/// Whether a kernel takes any case of the class "family:member". Widths and layouts are fitted instead.
bool takes_class(const Limits& limits, const std::string& family, const std::string& member);

Index fitted_width(const Limits& limits, Index width, Source& source);
Lengths fitted_lengths(const Limits& limits, Lengths lengths, Source& source);

/// Large layouts are planned for small widths. This cuts one down for a width that was forced on it.
Lengths affordable_lengths(Lengths lengths, Index width);

/// From its contract; 0 if that names none.
Index declared_chunk(const Support& support);

/// For a layer that hides its state: about how long judging takes, in elements of one step's state.
double judging_work(const Attributes& attributes, const Sizes& sizes, const Lengths& lengths, Index chunk);

}  // namespace seqparity::fuzz
