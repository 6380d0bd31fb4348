#pragma once

// Compiles every routine for one target: that of Highway named by SEQPARITY_HIGHWAY_TARGET, or else scalar
// code. Each target is one translation unit. The instruction set is switched on by a pragma and not by
// compiler flags, so whatever other units may share is included before it and keeps the baseline
// instructions.

#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "optimized/common/order.h"
#include "optimized/cpu/simd/routines.h"

#ifdef SEQPARITY_HIGHWAY_TARGET
#define HWY_BASELINE_TARGETS SEQPARITY_HIGHWAY_TARGET
#define HWY_COMPILE_ONLY_STATIC
#include <hwy/cache_control.h>
#include <hwy/highway.h>
HWY_BEFORE_NAMESPACE();
#endif

#include "optimized/cpu/simd/chunk_sum.h"
#include "optimized/cpu/simd/gru.h"
#include "optimized/cpu/simd/linear_attention.h"
#include "optimized/cpu/simd/linear_attention_backward.h"
#include "optimized/cpu/simd/lstm.h"
#include "optimized/cpu/simd/outer_product.h"
#include "optimized/cpu/simd/packing.h"
#include "optimized/cpu/simd/product.h"
#include "optimized/cpu/simd/rnn.h"
#include "optimized/cpu/simd/seq_concat.h"

#ifdef SEQPARITY_HIGHWAY_TARGET
HWY_AFTER_NAMESPACE();
#endif

namespace seqparity::optimized {
inline namespace SEQPARITY_TARGET {

template <class T>
constexpr Routines<T> kRoutines = {
    .lanes = kLanes<T>,
    .panel = kPanel<T>,
    .pack = pack<T>,
    .multiply = multiply<T>,
    .multiply_row = multiply_row<T>,
    .multiply_stored_row = multiply_stored_row<T>,
    .transpose = transpose<T>,
    .chunk_scratch = chunk_scratch<T>,
    .sum_chunk = sum_chunk<T>,
    .gru_gates = gru_gates<T>,
    .gru_output = gru_output<T>,
    .gru_output_backward = gru_output_backward<T>,
    .gru_reset_backward = gru_reset_backward<T>,
    .lstm = lstm<T>,
    .lstm_backward = lstm_backward<T>,
    .rnn = rnn<T>,
    .rnn_backward = rnn_backward<T>,
    .lstm_step = lstm_step<T>,
    .lstm_step_backward = lstm_step_backward<T>,
    .concat = concat<T>,
    .concat_backward = concat_backward<T>,
    .outer_product = outer_product<T>,
    .outer_product_backward = outer_product_backward<T>,
    .linear_attention = linear_attention<T>,
    .linear_attention_backward = linear_attention_backward<T>,
    .softmax = softmax<T>,
    .dot = dot<T>,
    .put = put<T>,
    .add_products = add_products<T>,
};

constexpr Target make_target(std::string_view name) { return {name, kRoutines<float>, kRoutines<double>}; }

}  // namespace SEQPARITY_TARGET
}  // namespace seqparity::optimized
