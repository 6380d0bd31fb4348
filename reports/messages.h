#pragma once

#include <string>
#include <string_view>

#include "cases/task.h"

namespace seqparity {

// What passes between the gate and its workers, in CBOR. The decoders throw Error on any other bytes.

std::string encode_outcome(const Outcome& outcome);
Outcome decode_outcome(std::string_view bytes);

std::string encode_task(const Task& task);
Task decode_task(std::string_view bytes);

}  // namespace seqparity
