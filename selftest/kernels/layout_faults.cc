// Faults in which rows belong to which sequence, and in what order.

#include <algorithm>

#include "core/error.h"
#include "core/sequence_to_batch.h"
#include "layers/all.h"
#include "selftest/kernels/catalog.h"
#include "selftest/kernels/raw_access.h"

namespace seqparity::selftest {
namespace {

/// Rank to sequence.
std::vector<Index> sort_order(const Pass& pass) { return sequence_to_batch(pass.offsets()).batch_order; }

/// The caller's row of a sequence's rank stands in for that of the sequence.
Body in_sorted_order(std::string_view name) {
  return [name](Pass& pass) {
    pass.remap_rows(name, inverse(sort_order(pass)));
    pass.run();
  };
}

void remap_ragged_rows(Pass& pass, const std::vector<Index>& rows) {
  for (const TensorSpec& spec : pass.call.layer->tensors) {
    if (spec.rows == Rows::ragged) pass.remap_rows(spec.name, rows);
  }
}

void clear_rows_of_empty_sequences(const Pass& pass, std::string_view name) {
  const Matrix<float> state = pass.result(name);
  for (Index s = 0; s < state.rows(); ++s) {
    if (pass.length(s) == 0) std::fill_n(state.row(s), state.columns(), 0.0F);
  }
}

void add_empty_input(Faults faults) {
  faults.add(
      "empty-reads-last-row", gru_layer(), "Takes the final state from row length - 1, even at length 0",
      "empty_sequences, out_of_bounds:hidden", [](Pass& pass) {
        pass.run();
        const Matrix<float> last = pass.result("final_hidden");
        for (Index s = 0; s < last.rows(); ++s) {
          const Index row = pass.call.attributes.reverse ? pass.offsets()[s] : pass.offsets()[s + 1] - 1;
          for (Index j = 0; j < last.columns(); ++j) {
            last(s, j) = raw_load(pass["hidden"].data(), row * last.columns() + j);
          }
        }
      });
  faults.add("empty-final-state-zeroed", lstm_layer(),
             "An empty sequence ends in zeros, not in its first state", "empty_sequences", [](Pass& pass) {
               pass.run();
               clear_rows_of_empty_sequences(pass, "final_hidden");
               clear_rows_of_empty_sequences(pass, "final_cell");
             });
  faults.add("empty-gradient-not-passed", gru_layer(),
             "An empty sequence does not pass its gradient to grad_h0", "empty_sequences", [](Pass& pass) {
               std::vector<Index> rows = first_indices(pass.sequences());
               for (Index& s : rows) s = pass.length(s) == 0 ? -1 : s;
               pass.remap_rows("grad_final_hidden", rows);
               pass.run();
             });
  faults.add("refuses-no-rows", gated_recurrent_layer(), "Throws on a batch without rows",
             "refuses, empty_sequences", [](Pass& pass) {
               if (pass["input"].rows() == 0) throw Error("the input must have at least one row");
               pass.run();
             });
}

void add_reverse(Faults faults) {
  faults.add("reverse-starts-in-padding", lstm_layer(),
             "Pads to the longest length, and runs back from there", "reverse_padding", [](Pass& pass) {
               if (!pass.call.attributes.reverse) return pass.run();
               const Index longest = sequence_to_batch(pass.offsets()).steps();
               std::vector<Index> rows, offsets = {0};
               for (Index s = 0; s < pass.sequences(); ++s) {
                 for (Index t = 0; t < longest; ++t)
                   rows.push_back(t < pass.length(s) ? pass.offsets()[s] + t : -1);
                 offsets.push_back(std::ssize(rows));
               }
               remap_ragged_rows(pass, rows);
               pass.replace("offsets", Tensor::of_indices(offsets));
               pass.run();
             });
  faults.add("reverse-keeps-lengths", gated_recurrent_layer(), "Flips all the rows, but not the lengths",
             "reverse_whole_batch", [](Pass& pass) {
               if (!pass.call.attributes.reverse) return pass.run();
               std::vector<Index> rows = first_indices(pass["input"].rows());
               std::reverse(rows.begin(), rows.end());
               remap_ragged_rows(pass, rows);
               pass.call.attributes.reverse = false;
               pass.run();
             });
  faults.add("reverse-final-from-last-row", gru_layer(),
             "Takes the final state from the last row in reverse too", "final_from_first_step",
             [](Pass& pass) {
               pass.run();
               const Matrix<float> last = pass.result("final_hidden");
               for (Index s = 0; s < last.rows(); ++s) {
                 if (pass.length(s) == 0) continue;
                 std::copy_n(pass["hidden"].row(pass.offsets()[s + 1] - 1), last.columns(), last.row(s));
               }
             });
}

void add_state_routing(Faults faults) {
  faults.add("final-state-from-padding", lstm_layer(),
             "Takes final_hidden from the last step of the padded output", "final_from_padding",
             [](Pass& pass) {
               pass.run();
               const Matrix<float> last = pass.result("final_hidden");
               const Index longest = sequence_to_batch(pass.offsets()).steps();
               for (Index s = 0; s < last.rows(); ++s) {
                 if (pass.length(s) < longest) std::fill_n(last.row(s), last.columns(), 0.0F);
               }
             });
  faults.add("h0-not-sorted", gru_layer(), "Sorts the sequences, but not h0", "sorted_order:h0",
             in_sorted_order("h0"));
  faults.add("grad-h0-left-sorted", gru_layer(), "Returns grad_h0 in sorted order", "sorted_order:grad_h0",
             in_sorted_order("grad_h0"));
  faults.add("c0-not-sorted", lstm_layer(), "Sorts the sequences and h0, but not c0", "sorted_order:c0",
             in_sorted_order("c0"));
  faults.add("final-state-sorted-twice", lstm_layer(), "Undoes the sort of final_hidden by applying it again",
             "sorted_twice:final_hidden", [](Pass& pass) {
               const std::vector<Index> rank = inverse(sort_order(pass));
               std::vector<Index> rows = rank;
               for (Index& row : rows) row = rank[row];
               pass.remap_rows("final_hidden", rows);
               pass.run();
             });
  faults.add("state-leaks", lstm_layer(),
             "Without h0 and c0, a sequence starts where the one before it ended",
             "state_leaks, crosses_sequences", Style{.defect = Defect::state_not_reset});
  faults.add("sequence-schedule-leaks", gated_recurrent_layer(), "One schedule never resets the state",
             "state_leaks, crosses_sequences", [](Pass& pass) {
               if (pass.call.attributes.schedule == Schedule::sequence) {
                 pass.replace("offsets", Tensor::of_indices({0, pass["input"].rows()}));
               }
               pass.run();
             });
  faults.add("stream-forgets-state", gated_recurrent_layer(), "Each call of a stream starts from zeros",
             "ignored:state", [](Pass& pass) {
               if (pass.has("state")) pass.replace("state", Tensor(DType::float32, {pass.width()}));
               pass.run();
             });
}

void add_concat_and_outer_product(Faults faults) {
  faults.add("concat-splits-by-left", seq_concat_layer(),
             "Divides both inputs by the offsets of the left one", "one_side_offsets", [](Pass& pass) {
               const Offsets left = pass.offsets("left_offsets");
               std::vector<Index> offsets(left.begin(), left.end());
               for (Index& offset : offsets) offset = std::min(offset, pass["right"].rows());
               offsets.back() = pass["right"].rows();
               pass.replace("right_offsets", Tensor::of_indices(offsets));
               pass.run();
             });
  faults.add("concat-returns-left-offsets", seq_concat_layer(),
             "Gives the output the offsets of the left input", "one_side_offsets", [](Pass& pass) {
               pass.run();
               if (pass.backward || !pass.has("output_offsets")) return;
               const Offsets left = pass.offsets("left_offsets");
               std::copy(left.begin(), left.end(),
                         static_cast<Index*>(pass.call.tensors["output_offsets"].data));
             });
  faults.add(
      "concat-right-first", seq_concat_layer(), "Puts each right sequence before the left one",
      "sides_swapped", [](Pass& pass) {
        auto& tensors = pass.call.tensors;
        for (const auto& [left, right] :
             {std::pair("left", "right"), {"left_offsets", "right_offsets"}, {"grad_left", "grad_right"}}) {
          auto first = tensors.extract(left);
          auto second = tensors.extract(right);
          if (first) tensors[right] = first.mapped();
          if (second) tensors[left] = second.mapped();
        }
        pass.run();
      });
  faults.add("concat-gradient-misrouted", seq_concat_layer(),
             "Does not step over the left rows of grad_output when grad_left is not wanted",
             "depends_on_wanted", [](Pass& pass) {
               if (!pass.has("grad_right") || pass.has("grad_left")) return pass.run();
               const Offsets left = pass.offsets("left_offsets");
               const Offsets right = pass.offsets("right_offsets");
               std::vector<Index> rows = first_indices(pass["output"].rows());
               for (Index s = 0; s + 1 < left.size(); ++s) {
                 const auto first = rows.begin() + left[s];
                 std::rotate(first + right[s], first + right[s + 1],
                             rows.begin() + left[s + 1] + right[s + 1]);
               }
               pass.remap_rows("grad_output", rows);
               pass.run();
             });
  faults.add("outer-product-transposed", outer_product_layer(), "Lays each product out as K rows of M",
             "product_transposed, sides_swapped", [](Pass& pass) {
               const Index m = pass["left"].columns();
               const Index k = pass["right"].columns();
               const auto transposed = [=](Index b, Index at) { return b * m * k + at % k * m + at / k; };
               pass.remap("output", transposed);
               pass.remap("grad_output", transposed);
               pass.run();
             });
}

}  // namespace

void add_layout_faults(std::vector<SelftestKernel>& list) {
  add_empty_input({list, "Empty input"});
  add_reverse({list, "Reverse"});
  add_state_routing({list, "State routing"});
  add_concat_and_outer_product({list, "Concat, outer product"});
}

}  // namespace seqparity::selftest
