// Kernels that have the right equations, but not the accuracy or the range that they declare.

#include <algorithm>
#include <cmath>

#include "layers/all.h"
#include "selftest/kernels/catalog.h"
#include "selftest/kernels/engine/rounding.h"

namespace seqparity::selftest {
namespace {

float exact_sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

float overflowing_tanh(float x) {
  const float e = std::exp(2 * x);
  return (e - 1) / (e + 1);
}

/// Lambert's continued fraction, cut where it reaches 1. Off by up to 1e-4.
float rational_tanh(float x) {
  if (std::abs(x) > 4.97F) return std::copysign(1.0F, x);
  const float square = x * x;
  return x * (135135 + square * (17325 + square * (378 + square))) /
         (135135 + square * (62370 + square * (3150 + square * 28)));
}

/// A table with 128 entries to the unit, read by linear interpolation. Off by up to 6e-6.
float interpolated_tanh(float x) {
  const float scaled = std::clamp(x, -10.0F, 10.0F) * 128;
  const float entry = std::floor(scaled);
  const float low = std::tanh(entry / 128);
  return low + (scaled - entry) * (std::tanh((entry + 1) / 128) - low);
}

/// Built on an approximate tanh that levels off four roundoffs beyond 1.
float overshooting_sigmoid(float x) { return 0.5F + 0.5F * (std::tanh(x / 2) * (1 + 0x1p-22F)); }

/// Built on an approximate reciprocal that is always eight roundoffs low.
float low_sigmoid(float x) { return exact_sigmoid(x) * (1 - 0x1p-21F); }

Body in_float32(const Style& style) {
  return [style](Pass& pass) {
    pass.convert(DType::float32);
    pass.run(style);
  };
}

void add_activation(Faults faults) {
  faults.add("tanh-overflows", gru_layer(), "Computes tanh as a quotient of two exponentials",
             "overflow_to_nan", Style{.tanh = overflowing_tanh});
  faults.add("slope-overflows", lstm_layer(), "Backward takes sigmoid's slope from exp(-x), which overflows",
             "overflow_to_nan", [](Pass& pass) {
               pass.run();
               const Matrix<float> gradient = pass.result("grad_input");
               for (Index i = 0; i < gradient.size() && !pass.has("input_weight"); ++i) {
                 if (pass["input"].data()[i] < -100) gradient.data()[i] = std::nanf("");
               }
             });
  faults.add("softmax-overflows", seq_concat_layer(), "Does not subtract the largest value before exp",
             "overflow_to_nan", Style{.defect = Defect::softmax_unshifted});
  faults.add("tanh-rational", lstm_layer(), "Approximates tanh to 1e-4", "activation_error",
             Style{.tanh = rational_tanh});
  faults.add("tanh-from-table", gated_recurrent_layer(), "Approximates tanh to 6e-6", "activation_error",
             Style{.tanh = interpolated_tanh});
  faults.add("sigmoid-clamped", gru_layer(), "Clamps sigmoid's argument to 13 without declaring it",
             "activation_error",
             Style{.sigmoid = [](float x) { return exact_sigmoid(std::clamp(x, -40.0F, 13.0F)); }});
  faults.add("cell-clipped", lstm_layer(), "Clips the cell to 50", "clipped",
             Style{.defect = Defect::cell_clipped});
  faults.add("softrelu-clamped", seq_concat_layer(), "softrelu stops at 40", "clipped", [](Pass& pass) {
    pass.run();
    if (pass.call.attributes.activation != Activation::softrelu) return;
    const Matrix<float> output = pass.result("output");
    for (Index i = 0; i < output.size(); ++i) output.data()[i] = std::min(output.data()[i], 40.0F);
  });
  faults
      .add("sigmoid-out-of-range", seq_concat_layer(), "Sigmoid leaves [0, 1] by two roundoffs",
           "out_of_range", Style{.sigmoid = overshooting_sigmoid})
      .only_warns();
  faults
      .add("sigmoid-drifts", lstm_layer(), "Every gate is a few roundoffs low, which a long memory adds up",
           "drift", Style{.sigmoid = low_sigmoid})
      .only_warns()
      .needs_more("the error builds up over hundreds of steps");
}

void add_precision(Faults faults) {
  faults.add("tf32-forward", gru_layer(), "Forward multiplies in TF32", "contract:tf32",
             Style{.tf32 = {.forward = true}});
  faults.add("tf32-backward", lstm_layer(), "Backward multiplies in TF32", "contract:tf32",
             Style{.tf32 = {.backward = true, .weight_gradient = true}});
  faults.add("tf32-weight-gradient", gru_layer(), "Only the weight gradients are multiplied in TF32",
             "contract:tf32", Style{.tf32 = {.weight_gradient = true}});
  faults.add("gates-saved-as-float16", lstm_layer(), "Saves the gates for backward as float16",
             "contract:float16, contract:bfloat16", Style{.saved = DType::float16});
  faults
      .add("float64-calls-expf", lstm_step_layer(), "Sigmoid goes through a float32 temporary",
           "contract:float32, activation_error", Style{.sigmoid = exact_sigmoid})
      .in(DType::float64);
  faults
      .add("float64-runs-in-float32", outer_product_layer(), "Casts its inputs to float32",
           "contract:float32", in_float32({}))
      .in(DType::float64);
  faults
      .add("float64-with-float32-constant", seq_concat_layer(), "Writes stanh's factor as a float32 literal",
           "contract:float32, activation_error",
           [](Pass& pass) {
             pass.run();
             if (pass.backward || pass.call.attributes.activation != Activation::stanh) return;
             const Buffer& output = pass.call.tensors["output"];
             for (Index i = 0, size = element_count(output.shape); i < size; ++i) {
               static_cast<double*>(output.data)[i] *= 1.7159F / 1.7159;
             }
           })
      .in(DType::float64);
  faults
      .add("bfloat16-accumulator", gru_layer(), "Rounds to bfloat16 after every term of a sum", "",
           in_float32({.stored = DType::bfloat16, .defect = Defect::narrow_accumulator}))
      .in(DType::bfloat16);
  faults
      .add("float16-state-in-bfloat16", lstm_layer(), "Carries the state of a float16 layer as bfloat16",
           "contract:bfloat16", in_float32({.stored = DType::bfloat16}))
      .in(DType::float16);
  faults
      .add("bfloat16-truncates", outer_product_layer(), "Converts to bfloat16 by dropping the low bits", "",
           [](Pass& pass) {
             pass.convert(DType::float32);
             if (pass.backward) return pass.run();
             const Matrix<float> left = pass["left"], right = pass["right"], output = pass["output"];
             for (Index b = 0; b < output.rows(); ++b) {
               for (Index at = 0; at < output.columns(); ++at) {
                 output(b, at) =
                     truncated(left(b, at / right.columns()) * right(b, at % right.columns()), 16);
               }
             }
             pass.write_back();
           })
      .in(DType::bfloat16);
}

/// Faults that show only on the bfloat16 cases that need not be conclusive. See is_ordinary().
void add_coarse(Faults faults) {
  faults
      .add("bfloat16-gate-slope", lstm_layer(), "Backward uses sigmoid's derivative for any gate activation",
           "backward_mishandles:gate_activation",
           [](Pass& pass) {
             if (pass.backward) pass.call.attributes.gate_activation = Activation::sigmoid;
             pass.convert(DType::float32);
             pass.run(Style{.stored = DType::bfloat16});
           })
      .in(DType::bfloat16);
  faults
      .add("bfloat16-projection-gradient", gru_layer(), "grad_input_weight lacks the reset gate's columns",
           "",
           [](Pass& pass) {
             pass.convert(DType::float32);
             const Index width = pass.width();
             const Matrix<float> gradient = pass["grad_input_weight"];
             if (!pass.call.accumulate) std::fill_n(gradient.data(), gradient.size(), 0.0F);
             pass.remap("grad_input_weight",
                        [&](Index i, Index j) { return j / width == 1 ? -1 : i * 3 * width + j; });
             pass.run(Style{.stored = DType::bfloat16});
           })
      .in(DType::bfloat16);
  faults
      .add("bfloat16-row-dropped", gru_layer(), "The weight gradients lose the row after the first 128",
           "row_dropped",
           [](Pass& pass) {
             pass.convert(DType::float32);
             pass.run(Style{.stored = DType::bfloat16, .dropped_row = 128});
           })
      .in(DType::bfloat16)
      .needs_more("more than 128 rows");
}

}  // namespace

void add_numeric_faults(std::vector<SelftestKernel>& list) {
  add_activation({list, "Activation"});
  add_precision({list, "Precision"});
  add_coarse({list, "Other"});
}

}  // namespace seqparity::selftest
