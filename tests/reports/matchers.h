#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/error.h"
#include "tests/reports/samples.h"

namespace seqparity {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// What a user's text could be at its worst, for each medium.
inline constexpr std::string_view kAwkward =
    "<b id=\"x\">&amp;'|``` *a* [b](c) ]]> \x1b[2J\n\xff\xc0\x80\xef\xbf\xbe \u00e9";

inline auto refuses_with(const std::string& part) { return ::testing::ThrowsMessage<Error>(HasSubstr(part)); }

inline int exit_code(const Report& report) { return decide(report).exit_code(); }

}  // namespace seqparity
