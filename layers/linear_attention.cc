#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "layers/all.h"
#include "layers/equations.h"
#include "layers/library_terms.h"
#include "layers/spec_builder.h"

// The axes are H key heads, R states and G queries for each of those, K rows and V columns of a state, and in
// a chunk the steps t and s.

namespace seqparity {
namespace {

/// The axes of a decay.
std::string decay_axes(const Equations& cell) { return cell.attributes.decay_per_key ? "HRK" : "HR"; }

/// The vectors of `query` or `key`, for each state. `steps` and `group` are their axes before and after
/// those.
Value vectors(Equations& cell, const std::string& tensor, const std::string& steps,
              const std::string& group) {
  const std::string heads = steps + "H" + group;
  Value given = cell.rows(tensor);
  if (cell.attributes.normalize) {
    const Value squares = cell.einsum(text(heads, "K,->", heads), given * given, cell.constant(1));
    const Value epsilon = cell.constant(cell.attributes.epsilon.value_or(Attributes::kEpsilon), squares);
    given = cell.named("normalised " + tensor, cell.einsum(text(heads, "K,", heads, "->", heads, "K"), given,
                                                           rsqrt(squares + epsilon)));
  }
  // Kernels repeat them too, and so may round each state's part of their gradient.
  return cell.size('R') == 1
             ? given
             : cell.einsum(text(heads, "K,R->", steps, "HR", group, "K"), given, cell.ones('R'));
}

Value scaled_query(Equations& cell, const std::string& steps) {
  const Value query = vectors(cell, "query", steps, "G");
  const double usual = 1 / std::sqrt(static_cast<double>(cell.size('K')));
  return cell.constant(cell.attributes.scale.value_or(usual), query, "scale") * query;
}

void step_equations(Equations& cell) {
  const Value previous = cell.state("state", "initial_state", "final_state");
  const Value key = vectors(cell, "key", "", "");
  Value state = previous;
  if (cell.has("decay")) {
    const Value factor = wide(exp(cell.rows("decay")));
    state = cell.named("decayed", as_state(cell.einsum(decay_axes(cell) + ",HRKV->HRKV", factor, state)));
  }
  Value written = cell.rows("value");
  if (cell.has("beta")) {
    const Value error = written - cell.einsum("HRK,HRKV->HRV", key, state);
    written = cell.named("update", cell.einsum("HR,HRV->HRV", cell.rows("beta"), error));
  }
  state = cell.update(previous, as_state(state + as_state(cell.einsum("HRK,HRV->HRKV", key, written))));
  const Value output = cell.einsum("HRGK,HRKV->HRGV", scaled_query(cell, ""), state);
  cell.output("output", {cell.named("output", output)});
}

/// The same steps, a chunk at a time. Decays come from differences of running sums, and the delta rule from
/// a triangular system.
class Chunk {
 public:
  explicit Chunk(Equations& cell)
      : cell_(cell),
        decay_(decay_axes(cell)),
        decays_(cell.has("decay")),
        key_(vectors(cell, "key", "t", "")) {}

  void write() {
    const Value previous = cell_.state("state", "initial_state", "final_state");
    const Value query = scaled_query(cell_, "t");
    if (decays_) sum_decays();
    if (decays_ && cell_.attributes.decay_per_key)
      decayed_keys_ = cell_.einsum("sHRK,tsHRK->tsHRK", key_, between_);

    Value written = cell_.rows("value");
    if (cell_.has("beta")) written = delta_rule(written, previous);
    const Value from_before =
        cell_.einsum("tHRGK,HRKV->tHRGV", decayed(query, "HRG", since_start_), previous);
    const Value from_chunk = cell_.einsum("HRGts,sHRV->tHRGV", pairs(query, "HRG", triangle(0)), written);
    cell_.output("output", {sum({from_before, from_chunk})});

    const Value kept =
        decays_ ? as_state(cell_.einsum(decay_ + ",HRKV->HRKV", over_all_, previous)) : previous;
    const Value added = as_state(cell_.einsum("tHRK,tHRV->HRKV", decayed(key_, "HR", until_end_), written));
    cell_.update(previous, as_state(sum({kept, added})));
  }

 private:
  /// `value` where step t comes at least `gap` steps after s, and else 0.
  Value triangle(Index gap, double value = 1) {
    return cell_.table(
        "ts", [=, steps = cell_.size('t')](Index at) { return at / steps - at % steps >= gap ? value : 0; });
  }

  void sum_decays() {
    const std::string& d = decay_;
    const Value lower = triangle(0);
    const Value sums =
        cell_.named("decay sums", wide(cell_.einsum(text("ts,s", d, "->t", d), lower, cell_.rows("decay"))));
    const Value is_last =
        cell_.table("t", [steps = cell_.size('t')](Index t) { return t + 1 == steps ? 1.0 : 0.0; });
    const Value last = wide(cell_.einsum(text("t,t", d, "->", d), is_last, sums));
    const Value later = wide(cell_.einsum(text("ts,t", d, "->ts", d), lower, frozen(sums)));
    const Value earlier = wide(cell_.einsum(text("ts,s", d, "->ts", d), lower, sums));
    const Value ends = wide(cell_.einsum(text("t,", d, "->t", d), cell_.ones('t'), last));
    since_start_ = wide(exp(sums));
    over_all_ = wide(exp(last));
    // It is 1. Kernels take the later step's part of the gradient as q * dq and the earlier one's as k * dk,
    // so the roundings of the two do not cancel.
    at_own_step_ = wide(exp(wide(sums - frozen(sums))));
    between_ = wide(exp(wide(later - earlier)));
    until_end_ = wide(exp(wide(ends - sums)));
  }

  /// Each step's vectors, times that step's factor.
  Value decayed(Value rows, const std::string& heads, Value factor) {
    return decays_ ? cell_.einsum(text("t", heads, "K,t", decay_, "->t", heads, "K"), rows, factor) : rows;
  }

  /// The product of step t's vector with step s's key, after the decay between them and a mask.
  Value pairs(Value rows, const std::string& heads, Value mask) {
    const std::string axes = heads + "ts";
    rows = decayed(rows, heads, at_own_step_);
    Value products = decayed_keys_ ? cell_.einsum(text("t", heads, "K,tsHRK->", axes), rows, *decayed_keys_)
                                   : cell_.einsum(text("t", heads, "K,sHRK->", axes), rows, key_);
    if (decays_ && !decayed_keys_) products = cell_.einsum(text(axes, ",tsHR->", axes), products, between_);
    return cell_.einsum(text("ts,", axes, "->", axes), mask, products);
  }

  /// What each step writes, given all that the steps before it wrote.
  Value delta_rule(Value value, Value state) {
    const Value beta = cell_.rows("beta");
    const Value reads = cell_.einsum("tHRK,tHR->tHRK", key_, beta);
    const Value solved = cell_.inverse("HRts", pairs(reads, "HR", triangle(1, -1)));
    const Value values = cell_.einsum("HRts,sHRV->tHRV", solved, cell_.einsum("tHR,tHRV->tHRV", beta, value));
    const Value keys = cell_.einsum("HRts,sHRK->tHRK", solved, decayed(reads, "HR", since_start_));
    return values - cell_.einsum("tHRK,HRKV->tHRV", keys, state);
  }

  Equations& cell_;
  std::string decay_;
  bool decays_;
  Value key_;
  Value since_start_, over_all_, between_, at_own_step_, until_end_;  ///< Products of decays.
  std::optional<Value> decayed_keys_;  ///< With a decay for each key: step s's key as step t finds it.
};

void check_groups(const Attributes& attributes, const Sizes& /*sizes*/, bool /*streaming*/) {
  if (attributes.values_per_key > 1 && attributes.queries_per_key > 1)
    throw Error("a key head has several query heads or several value heads, but not both");
}

/// ONNX's operator LinearAttention.
const LibraryTerms& onnx_terms() {
  using enum LibraryTerms::Attribute::Kind;
  static const LibraryTerms terms{
      .tensors = {{"key", "key", "HK"},
                  {"query", "query", "HGK"},
                  {"value", "value", "HRV"},
                  {.ours = "decay", .name = "decay", .axes = "HR", .axes_instead = "HRK", .narrow = true},
                  {.ours = "beta", .name = "beta", .axes = "HR", .narrow = true, .broadcasts = true},
                  {"initial_state", "past_state", "HR K V"},
                  {"output", "output", "HRGV"},
                  {"final_state", "present_state", "HR K V"}},
      .attributes = {{"kv_num_heads", product, "H"},
                     {"q_num_heads", product, "HG"},
                     {"v_num_heads", product, "HR", true},
                     {"update_rule", switches, "linear gated delta gated_delta"},
                     {"scale", same, "scale", true},
                     {"chunk_size", hint}},
      .layout = Layout::batch_major,
      .state_type_is_given = true,
      .free_flags = {"decay_per_key"},
      .unjudged = {"states"},
  };
  return terms;
}

/// The functions of flash-linear-attention, such as chunk_gated_delta_rule.
const LibraryTerms& fla_terms() {
  using enum LibraryTerms::Attribute::Kind;
  static const LibraryTerms terms{
      .tensors = {{"key", "k", "H K"},
                  {"query", "q", "H K"},
                  {"value", "v", "HR V"},
                  {"decay", "g", "HR", "HR K"},
                  {"beta", "beta", "HR"},
                  {"initial_state", "initial_state", "HR K V"},
                  {"output", "o", "HR V"},
                  {"final_state", "final_state", "HR K V"}},
      .attributes = {{"scale", same, "scale"}, {"use_qk_l2norm_in_kernel", same, "normalize"}},
      .offsets = "cu_seqlens",
      .packed_as_one = true,
  };
  return terms;
}

}  // namespace

const Layer& linear_attention_layer() {
  using enum Content;
  const auto along = Extent::along;
  static const Layer layer =
      Layer{
          .name = "linear_attention",
          .tensors =
              {
                  Spec::offsets("offsets"),
                  Spec::input("key", address, {{'T'}, along("HK")}).ragged(),
                  Spec::input("query", address, {{'T'}, along("HGK")}).ragged(),
                  Spec::input("value", data, {{'T'}, along("HRV")}).ragged(),
                  Spec::input("decay", log_decay, {{'T'}, along("HR")})
                      .or_along('E', "HRK")
                      .ragged()
                      .wide()
                      .switches(),
                  Spec::input("beta", rate, {{'T'}, along("HR")}).ragged().wide().switches(),
                  Spec::input("initial_state", state, {{'N'}, along("HRKV")})
                      .per_sequence()
                      .wide()
                      .optional(),
                  Spec::output("output", data, {{'T'}, along("HRGV")}).ragged(),
                  Spec::output("final_state", state, {{'N'}, along("HRKV")}).per_sequence().wide().optional(),
              },
          .attributes =
              {
                  AttributeSpec::count("key_heads", 'H'),
                  AttributeSpec::count("values_per_key", 'R'),
                  AttributeSpec::count("queries_per_key", 'G'),
                  AttributeSpec::flag("decay_per_key", 'E'),
                  AttributeSpec::flag("normalize"),
              },
          .extra_attributes = {AttributeSpec::positive("scale", {"0.375", "1", "0.25"}),
                               AttributeSpec::positive("epsilon", {"0.0009765625"})},
          .conventions = {{.convention = Convention::onnx, .terms = &onnx_terms()},
                          {.convention = Convention::fla, .terms = &fla_terms()}},
          .equations = step_equations,
          .chunk_equations = [](Equations& cell) { Chunk(cell).write(); },
          .recurrent = true,
          .heads = 'H',
          .check = check_groups,
      }
          .completed();
  return layer;
}

}  // namespace seqparity
