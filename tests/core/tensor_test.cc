#include "cases/tensor.h"

#include <gtest/gtest.h>

#include <cmath>

#include "core/error.h"

namespace seqparity {
namespace {

TEST(Tensor, EverySixteenBitValueSurvivesLoadAndStore) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (int pattern = 0; pattern < 65536; ++pattern) {
      const auto bits = static_cast<std::uint16_t>(pattern);
      std::uint16_t again = 0;
      store(dtype, &again, 0, load(dtype, &bits, 0));
      ASSERT_TRUE(again == bits || (std::isnan(load(dtype, &bits, 0)) && std::isnan(load(dtype, &again, 0))))
          << pattern;
    }
  }
}

TEST(Tensor, NarrowTypesRoundToNearestEven) {
  EXPECT_EQ(round_to(DType::float16, 1 + 0x1p-11), 1);
  EXPECT_EQ(round_to(DType::float16, 1 + 3 * 0x1p-11), 1 + 0x1p-9);
  EXPECT_EQ(round_to(DType::float16, 1 + 0x1p-11 + 0x1p-40), 1 + 0x1p-10);
  EXPECT_EQ(round_to(DType::float16, 65519), 65504);
  EXPECT_EQ(round_to(DType::float16, 65520), HUGE_VAL);
  EXPECT_EQ(round_to(DType::float16, 0x1.8p-25), 0x1p-24);
  EXPECT_EQ(round_to(DType::bfloat16, 3.14159), 3.140625);
}

TEST(Tensor, RefusesAShapeWhoseSizeOverflows) {
  EXPECT_THROW(Tensor(DType::float32, {Index{1} << 40, Index{1} << 40}), Error);
}

}  // namespace
}  // namespace seqparity
