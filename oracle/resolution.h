#pragma once

#include <array>
#include <vector>

#include "oracle/ball.h"

namespace seqparity::oracle {

/// Beyond this resolution, bounds cannot tell right from wrong under any contract.
inline constexpr double kBlindResolution = 0.25;

/// The smallest relative error that would have shown in a tensor, gathered from its bounds row by row. It
/// would have shown in nine tenths of the elements, in elements that make up nine tenths of the tensor's sum
/// of squares, and in half of each row. The result is rounded up to three significant bits.
class Resolution {
 public:
  /// `tensor_scale` is the rms of the tensor.
  explicit Resolution(double tensor_scale) : tensor_scale_(tensor_scale) {}

  /// `scale` is the size of the row's elements, and a radius up to `floor` is as sharp as underflow allows.
  void start_row(double scale, double floor);
  /// `size` is that of what the kernel had to compute. Gives the radius over the row's scale.
  double add(double size, double radius);

  /// Infinite if the bounds say nothing.
  double finish();

 private:
  /// How a weight is spread over relative widths.
  class Histogram {
   public:
    void add(double width, double weight);
    /// The width that all but a tenth of the weight stays within.
    double covering() const;

   private:
    std::array<double, 256> weights_{};
  };

  void finish_row();

  double tensor_scale_;
  double scale_ = 0;
  double floor_ = 0;
  Histogram by_count_, by_size_;
  std::vector<double> row_;  ///< Radii.
  double coarsest_row_ = 0;
};

}  // namespace seqparity::oracle
