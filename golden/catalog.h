#pragma once

#include <map>
#include <string>

#include "cases/case.h"

namespace seqparity::golden {

/// The golden cases by file name: each layer in float32 and float64, with every value of every attribute.
/// They do not come from the fuzzer's generators, so that improving those leaves the files as they are.
std::map<std::string, Case> catalog();

}  // namespace seqparity::golden
