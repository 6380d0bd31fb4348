// Correct and faulty kernels for linear_attention.

#include <algorithm>
#include <span>

#include "core/text.h"
#include "layers/all.h"
#include "selftest/kernels/attention/engine.h"
#include "selftest/kernels/catalog.h"

namespace seqparity::selftest {
namespace {

using attention::Bug;

/// Changes a call before the engine gets it.
using CallEdit = void (*)(Pass&);

Backend attention_backend(std::string name, const attention::Style& style, const std::vector<DType>& dtypes,
                          CallEdit edit = nullptr) {
  Backend backend = Body([style, edit](Pass& pass) {
                      if (edit != nullptr) edit(pass);
                      attention::run(style, pass.call, pass.backward);
                    }).backend(std::move(name));
  const Layer& layer = linear_attention_layer();
  for (const DType dtype : dtypes) {
    backend.supports.push_back(
        {.layer = &layer,
         .dtype = dtype,
         .contract = style.chunk > 0 ? text(name_of(dtype), ":chunk=", style.chunk) : "",
         .limits = Limits::everything(layer)});
  }
  return backend;
}

bool is_decoding(const Pass& pass) {
  const std::vector<Index> sequences = first_indices(pass.sequences());
  return std::all_of(sequences.begin(), sequences.end(), [&](Index n) { return pass.length(n) <= 1; });
}

struct AttentionFault {
  const char* name;
  const char* description;
  const char* causes;  ///< Separated by commas.
  Index chunk;         ///< 0 for the step form.
  Bug bug = Bug::none;
  const char* needs_more = "";
  CallEdit edit = nullptr;
};

constexpr const char* kTwoChunks = "a sequence longer than a chunk";

constexpr AttentionFault kChunkFaults[] = {
    {"tail-not-in-state", "Only whole chunks update the state", "partial_chunk", 16, Bug::tail_not_in_state},
    {"last-sum-from-padding", "Reads a chunk's total decay from its last row, even where that is padding",
     "partial_chunk", 64, Bug::last_sum_from_padding},
    {"full-tail-skipped", "Takes the length modulo the chunk as the size of the last chunk",
     "whole_chunks,unwritten", 32, Bug::full_tail_skipped, "a sequence as long as a chunk"},
    {"state-not-carried", "Every chunk after the first starts from zero",
     "state_not_carried,chunk_boundary,last_steps", 64, Bug::state_not_carried, kTwoChunks},
    {"earlier-state-read", "Outputs read the state of one chunk earlier", "chunk_boundary,last_steps", 16,
     Bug::earlier_state_read, kTwoChunks},
    {"sums-from-chunk-start",
     "Where a sequence starts inside another's chunk, its initial state decays from the start of that chunk",
     "crosses_sequences,depends_on_batch", 64, Bug::sums_from_chunk_start},
    {"mask-ignores-sequences", "A sequence that starts inside another's chunk sees that chunk's earlier rows",
     "crosses_sequences,state_leaks,depends_on_batch", 32, Bug::mask_ignores_sequences},
};

constexpr AttentionFault kStateFaults[] = {
    {"state-not-reset", "Without an initial state, the state is cleared once a call and not once a sequence",
     "state_leaks,crosses_sequences,depends_on_batch", 16, Bug::state_not_reset},
    {"initial-state-ignored", "Starts every sequence from zero", "ignored:initial_state", 32, Bug::none, "",
     [](Pass& pass) { pass.drop("initial_state"); }},
    {"empty-sequence-skipped", "Writes no final state for a sequence without steps",
     "empty_sequences,unwritten", 64, Bug::empty_skipped},
    {"state-transposed", "Reads and writes states as V by K", "state_transposed", 64, Bug::state_transposed},
    {"prefill-ignores-state", "Only a call for decoding reads the initial state",
     "several_steps,ignored:initial_state,depends_on_chunks", 64, Bug::none, "",
     [](Pass& pass) {
       if (!is_decoding(pass)) pass.drop("initial_state");
     }},
    {"decoding-ignores-decay", "A call for decoding takes a path that has no decay",
     "single_step,ignored:decay,depends_on_chunks", 16, Bug::none, "",
     [](Pass& pass) {
       if (is_decoding(pass)) pass.drop("decay");
     }},
};

constexpr AttentionFault kEquationFaults[] = {
    {"value-heads-tiled", "Value head h reads key head h % H", "head_mapping", 64, Bug::value_heads_tiled},
    {"query-heads-tiled", "Query head h reads state h % H", "head_mapping", 16, Bug::query_heads_tiled},
    {"decay-after-update", "Decays the state after the update", "formula:decayed,formula:state", 0,
     Bug::decay_after_update},
    {"last-decay-dropped", "The state that a chunk hands on lacks the decay of its last step",
     "formula:decayed,formula:state", 32, Bug::last_decay_dropped},
    {"beta-on-value-only", "Computes beta * v - k @ S", "formula:update", 32, Bug::beta_on_value_only},
    {"output-before-update", "Masks the scores' diagonal, so a step reads the state before its own update",
     "formula:output", 16, Bug::diagonal_masked},
    {"scale-missing", "Does not scale the queries", "attribute:scale,formula:output", 64, Bug::none, "",
     [](Pass& pass) { pass.call.attributes.scale = 1; }},
    {"not-normalised", "Never normalises queries and keys",
     "attribute:normalize,formula:normalised query,formula:normalised key", 16, Bug::none, "",
     [](Pass& pass) { pass.call.attributes.normalize = false; }},
    {"epsilon-fixed", "Normalises with an epsilon of 1e-5",
     "attribute:epsilon,formula:normalised query,formula:normalised key", 32, Bug::none, "",
     [](Pass& pass) { pass.call.attributes.epsilon = 1e-5; }},
};

constexpr AttentionFault kPrecisionFaults[] = {
    {"state-carried-narrow", "Keeps the state in bfloat16 from chunk to chunk",
     "narrow:state,contract:bfloat16", 16, Bug::narrow_carried_state},
    {"state-returned-narrow", "Rounds the final state to bfloat16, so decoding loses what prefill keeps",
     "narrow:state,contract:bfloat16,depends_on_chunks", 0, Bug::narrow_final_state},
    {"sums-narrow", "Keeps the sums of decays in bfloat16", "narrow:decay_sums,contract:bfloat16", 64,
     Bug::narrow_sums},
    {"mask-after-exp", "Multiplies by the causal mask after exp, which overflows above the diagonal",
     "overflow_to_nan", 64, Bug::mask_after_exp},
};

constexpr AttentionFault kBackwardFaults[] = {
    {"final-gradient-ignored", "Backward starts from a zero gradient of the state",
     "ignored:grad_final_state", 64, Bug::none, "", [](Pass& pass) { pass.drop("grad_final_state"); }},
    {"gradient-not-carried", "Backward does not hand the state's gradient to the chunk before",
     "state_not_carried,chunk_boundary", 16, Bug::gradient_not_carried, kTwoChunks},
    {"gradient-summed-forward", "Accumulates the decay's gradient from a chunk's start, not from its end",
     "several_steps,formula:decayed", 32, Bug::gradient_summed_forward},
    {"norm-taken-as-constant", "Backward treats the norms of queries and keys as constants",
     "backward_mishandles:normalize,formula:normalised query,formula:normalised key", 16,
     Bug::norm_taken_as_constant},
};

/// Adds each in float32 and in bfloat16.
void add_in_both_types(std::vector<SelftestKernel>& list, const char* kind,
                       std::span<const AttentionFault> faults) {
  for (const AttentionFault& fault : faults) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const bool narrow = dtype == DType::bfloat16;
      list.push_back(
          {.backend = attention_backend(text("faulty/attention-", fault.name, narrow ? "-bf16" : ""),
                                        {fault.chunk, fault.bug}, {dtype}, fault.edit),
           .kind = kind,
           .description = fault.description,
           .causes = split(fault.causes, ','),
           .needs_more = fault.needs_more});
      if (narrow) std::erase(list.back().causes, "contract:bfloat16");
    }
  }
}

void add_correct_attention(std::vector<SelftestKernel>& list, const char* description,
                           const attention::Style& style) {
  const bool chunked = style.chunk > 0;
  Backend backend =
      chunked ? attention_backend(text("correct/attention-chunks-", style.chunk), style,
                                  {DType::float32, DType::bfloat16})
              : attention_backend("correct/attention-steps", style,
                                  {DType::float32, DType::float64, DType::bfloat16, DType::float16});
  backend.claims = all_claims();
  if (chunked) std::erase(backend.claims, Claim::chunks);
  list.push_back({std::move(backend), "Correct", description, SelftestKernel::Expect::pass});
}

}  // namespace

void add_attention_faults(std::vector<SelftestKernel>& list) {
  add_in_both_types(list, "Chunks", kChunkFaults);
  add_in_both_types(list, "State routing", kStateFaults);
  add_in_both_types(list, "Convention", kEquationFaults);
  add_in_both_types(list, "Precision", kPrecisionFaults);
  add_in_both_types(list, "Gradient", kBackwardFaults);

  list.push_back(
      {.backend = attention_backend("faulty/attention-chunk-undeclared", {.chunk = 64}, {DType::float32}),
       .kind = "Precision",
       .description = "Is right in chunks of 64, but declares the rounding of the step form",
       .causes = {"contract:chunk"},
       .needs_more = "enough steps for the sums of decays to grow"});
  list.back().backend.supports.front().contract.clear();
}

void add_correct_attention_kernels(std::vector<SelftestKernel>& list) {
  add_correct_attention(list, "Takes one step at a time, and rounds only its results to 16 bits", {});
  add_correct_attention(list, "Solves without the decays, and takes sequences of one step in the step form",
                        {.chunk = 16, .decay_outside_solve = true, .decodes_in_steps = true});
  add_correct_attention(list, "Scales the queries first, and multiplies queries and keys by the decays",
                        {.chunk = 32, .scale_query = true});
  add_correct_attention(list, "Uses exp2, scales last, and multiplies values and products by the decays",
                        {.chunk = 64, .base_two = true, .decay_values = true});
}

}  // namespace seqparity::selftest
