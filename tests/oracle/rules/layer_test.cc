// The formulas of each layer, with the counts that its own bound gives them.

#include <set>

#include "layers/all.h"
#include "tests/oracle/rules/layers.h"
#include "tests/oracle/rules/property.h"

namespace seqparity::simulated {
namespace {

using Names = std::set<std::string>;

struct Extent {
  Index steps = 1, width = 1;
  bool projects = false;
  Index projected_width = 0;  ///< If not 0, an lstm has a projection_weight.
};

/// With any attributes. Only the tensors for which `is_live` says so are not zero.
Case small_case(Draw& draw, const Layer& layer, Extent extent,
                const std::function<bool(const std::string&)>& is_live) {
  Case subject(layer, draw.contract.storage);
  for (const AttributeSpec& spec : layer.attributes) {
    if (spec.name != "reverse") subject.attributes.choose(spec.name, draw.below(spec.choices.size()));
  }
  const auto [t, d, projects, projected_width] = extent;
  const Index h = projected_width > 0 ? projected_width : d;
  const Index gates = &layer == &gru_layer() ? 3 * d : &layer == &rnn_layer() ? d : 4 * d;
  std::map<std::string, Shape> shapes = {{"input", {t, projects ? 2 : gates}},
                                         {"bias", {gates}},
                                         {"h0", {1, h}},
                                         {"c0", {1, d}},
                                         {"gate_weight", {d, 2 * d}},
                                         {"state_weight", {d, d}},
                                         {"weight", {h, gates}},
                                         {"peephole", {3 * d}},
                                         {"grad_hidden", {t, h}},
                                         {"grad_cell", {t, d}},
                                         {"left", {1, t}},
                                         {"right", {1, d}},
                                         {"grad_output", {1, t * d}}};
  if (projects) shapes["input_weight"] = {2, gates};
  if (projected_width > 0) shapes["projection_weight"] = {d, h};
  if (subject.attributes.linear_before_reset) shapes["state_bias"] = {d};
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.name == "offsets") subject.tensors[spec.name] = Tensor::of_indices({0, t});
    if (!shapes.contains(spec.name)) continue;
    Tensor& tensor = subject.tensors[spec.name] = Tensor(subject.dtype, shapes[spec.name]);
    const bool live = is_live(spec.name);
    for (Index i = 0; live && i < tensor.size(); ++i) tensor.set(i, draw.number());
  }
  return subject;
}

/// Aims at one element of `target`, and checks every element of every tensor. The bound is anchored on the
/// tensors in `shown`.
void expect_layer_inside(Draw& draw, const Case& subject, const Names& shown, std::string target = "") {
  const Held held = run_layer(draw, subject);
  std::vector<std::string> names;
  Held anchors;
  for (const auto& [name, values] : held) {
    names.push_back(name);
    if (!shown.contains(name)) continue;
    for (const Value& value : values) anchors[name].push_back(draw.shown(value));
  }
  if (!held.contains(target)) target = names[draw.below(names.size())];

  const Sizes sizes = validate(subject);
  std::optional<oracle::Bounds> bounds;
  draw.run_each_way(held.at(target)[draw.below(held.at(target).size())], [&] {
    Result result;
    for (const auto& [name, values] : anchors) {
      Tensor& tensor = result[name] =
          Tensor(DType::float64, subject.layer->shape_of(subject.layer->tensor(name), sizes));
      for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, draw.computation.value(values[i].step));
    }
    if (!bounds || !result.empty()) bounds = oracle::bounds_for(subject, names, result, draw.contract);
    for (const auto& [name, values] : held) {
      const std::vector<Ball>& balls = bounds->tensors.at(name).balls.cells();
      for (std::size_t i = 0; i < values.size(); ++i) {
        // Backward is not judged where it meets a NaN, and after an overflow forward need not have one.
        if (!std::isnan(balls[i].mid)) draw.expect_is_inside(values[i], balls[i], name);
      }
    }
  });
}

/// One step at width 1 with few tensors that are not zero, so that the spare roundings of sums and of other
/// formulas do not hide those of the formulas behind `target`.
struct Isolated {
  const char* name;
  const Layer& (*layer)();
  Names live;
  Names shown;
  const char* target;
};

class Formulas : public testing::TestWithParam<Isolated> {};

TEST_P(Formulas, CoverEachFactoringWithAndWithoutFma) {
  for_every_contract(24, 0, [](Draw& draw) {
    const Isolated& formulas = GetParam();
    Case subject = small_case(draw, formulas.layer(), {},
                              [&](const std::string& name) { return formulas.live.contains(name); });
    // Leaves the candidate or a gate with only its other term.
    if (subject.find("input") != nullptr && formulas.shown.empty() && formulas.live.size() > 3)
      subject.tensors["input"].set(2, 0);
    expect_layer_inside(draw, subject, formulas.shown, formulas.target);
  });
}

INSTANTIATE_TEST_SUITE_P(
    Layer, Formulas,
    testing::Values(
        Isolated{"gru_blend", gru_layer, {"input", "h0"}, {}, "hidden"},
        Isolated{"gru_reset", gru_layer, {"input", "h0", "state_weight", "state_bias"}, {}, "batch_gate"},
        Isolated{"gru_gate_gradients", gru_layer, {"input", "h0", "grad_hidden"}, {}, "grad_input"},
        Isolated{"gru_reset_gradient",
                 gru_layer,
                 {"input", "h0", "state_weight", "state_bias", "grad_hidden"},
                 {"grad_input"},
                 "grad_input"},
        Isolated{"gru_carry", gru_layer, {"input", "state_weight", "grad_hidden"}, {"grad_input"}, "grad_h0"},
        Isolated{"gru_linear_part", gru_layer, {"input", "grad_hidden"}, {"grad_input"}, "grad_state_bias"},
        Isolated{"lstm_cell", lstm_step_layer, {"input", "c0"}, {}, "hidden"},
        Isolated{"lstm_peephole", lstm_step_layer, {"input", "c0", "peephole", "grad_cell"}, {}, "cell"},
        Isolated{"lstm_gate_gradients", lstm_step_layer, {"input", "c0", "grad_cell"}, {}, "grad_input"},
        Isolated{"lstm_output_gradient", lstm_layer, {"input", "c0", "grad_hidden"}, {"cell"}, "grad_input"},
        Isolated{"lstm_carry", lstm_layer, {"input", "c0", "grad_hidden"}, {"cell"}, "grad_c0"},
        Isolated{"lstm_peephole_gradient",
                 lstm_layer,
                 {"input", "c0", "grad_hidden"},
                 {"cell", "grad_input"},
                 "grad_peephole"}),
    [](const testing::TestParamInfo<Isolated>& each) { return each.param.name; });

Names any_anchors(Draw& draw) {
  Names shown;
  for (const char* name : {"hidden", "cell", "grad_input"}) {
    if (draw.coin()) shown.insert(name);
  }
  return shown;
}

TEST(Layer, RecurrencesStayInsideWhateverTheyShow) {
  for_every_contract(16, 16, [](Draw& draw) {
    const Extent extent{1 + draw.below(3), 1 + draw.below(2), draw.below(4) == 0};
    const Case subject = small_case(draw, draw.coin() ? gru_layer() : lstm_layer(), extent,
                                    [&](const std::string&) { return draw.below(4) != 0; });
    expect_layer_inside(draw, subject, any_anchors(draw));
  });
}

/// Gives a case any of ONNX's activations with any parameters, and perhaps clip and input_forget.
void draw_extras(Draw& draw, Case& subject) {
  Attributes& attributes = subject.attributes;
  for (const AttributeSpec& spec : subject.layer->attributes) {
    if (!spec.extra_choices.empty() && draw.below(4) != 0)
      spec.set(attributes, spec.extra_choices.at(draw.below(spec.extra_choices.size())));
  }
  for (const AttributeSpec& spec : subject.layer->extra_attributes) {
    if (draw.coin()) continue;
    if (spec.name == "input_forget") attributes.input_forget = true;
    if (spec.name == "clip") attributes.clip = uniform(draw.random, 0.25, 3);
    if (!spec.parameter_of.empty() && spec.value_in(attributes) != "none")
      attributes.number(spec.name) = draw.parameter();
  }
}

class Extras : public testing::TestWithParam<const Layer& (*)()> {};

TEST_P(Extras, StayInsideWhateverTheCellShows) {
  for_every_contract(20, 12, [](Draw& draw) {
    const Layer& layer = GetParam()();
    Extent extent{1 + draw.below(3), 1 + draw.below(2), draw.below(4) == 0};
    if (&layer == &lstm_layer()) extent.projected_width = draw.below(3);
    Case subject = small_case(draw, layer, extent, [&](const std::string&) { return draw.below(4) != 0; });
    draw_extras(draw, subject);
    expect_layer_inside(draw, subject, any_anchors(draw));
  });
}

// One step at width 1 without weights, so that no sum's spare roundings hide those of the formulas.
TEST_P(Extras, CoverEachFactoringOfOneStep) {
  for_every_contract(24, 24, [](Draw& draw) {
    const Names live = {"input", "h0", "c0", "grad_hidden"};
    Case subject =
        small_case(draw, GetParam()(), {}, [&](const std::string& name) { return live.contains(name); });
    draw_extras(draw, subject);
    expect_layer_inside(draw, subject, {}, "grad_input");
  });
}

INSTANTIATE_TEST_SUITE_P(Layer, Extras, testing::Values(gru_layer, lstm_layer, rnn_layer),
                         [](const testing::TestParamInfo<const Layer& (*)()>& each) {
                           return each.param().name;
                         });

/// One step of a float16 lstm of width 1, whose other tensors are zeros.
Case lstm_from_cell(double c0, double grad_cell) {
  Case subject(lstm_layer(), DType::float16);
  subject.tensors = {
      {"offsets", Tensor::of_indices({0, 1})},     {"input", Tensor(subject.dtype, {1, 4})},
      {"weight", Tensor(subject.dtype, {1, 4})},   {"peephole", Tensor(subject.dtype, {3})},
      {"c0", Tensor(subject.dtype, {1, 1}, {c0})}, {"grad_cell", Tensor(subject.dtype, {1, 1}, {grad_cell})}};
  return subject;
}

Ball eager_bound(const Case& subject, const std::string& name, Index column) {
  const oracle::Bounds bounds = oracle::bounds_for(subject, {name}, {}, parse_contract("float16-eager"));
  return bounds.tensors.at(name).balls(0, column);
}

TEST(Layer, ASlopeMayUnderflowTheGradientBeforeALargeStateComes) {
  Case subject = lstm_from_cell(0x1p10, 0x1p-20);
  subject.attributes.gate_activation = Activation::affine;
  subject.attributes.gate_activation_alpha = 0x1p-7;
  ASSERT_EQ(round_to(subject.dtype, 0x1p-20 * 0x1p-7), 0);
  const Ball of_forget_gate = eager_bound(subject, "grad_input", 2);
  EXPECT_EQ(of_forget_gate.mid, 0x1p-17);
  EXPECT_LE(of_forget_gate.low(), 0);
}

TEST(Layer, AnUnusedPeepholeHasAZeroGradientUnlessTheCellOverflows) {
  for (const double c0 : {1.0, oracle::kInfinity}) {
    Case subject = lstm_from_cell(c0, 1);
    subject.attributes.input_forget = true;
    EXPECT_EQ(eager_bound(subject, "grad_peephole", 1).mag(), c0 == 1 ? 0 : oracle::kInfinity);
  }
}

TEST(Layer, OuterProductsStayInside) {
  for_every_contract(12, 24, [](Draw& draw) {
    const Extent extent{1 + draw.below(3), 1 + draw.below(3)};
    expect_layer_inside(
        draw, small_case(draw, outer_product_layer(), extent, [](const std::string&) { return true; }), {});
  });
}

TEST(Layer, AConcatsBiasIsOneRounding) {
  for_every_contract(12, 24, [](Draw& draw) {
    const double x = draw.number(), bias = draw.number();
    Case subject(seq_concat_layer(), draw.contract.storage);
    subject.tensors = {{"left", Tensor(subject.dtype, {1, 1}, {x})},
                       {"left_offsets", Tensor::of_indices({0, 1})},
                       {"right", Tensor(subject.dtype, {0, 1})},
                       {"right_offsets", Tensor::of_indices({0, 0})},
                       {"bias", Tensor(subject.dtype, {1}, {bias})}};
    draw.expect_stays_inside(
        draw.accumulated(draw.input(x), draw.input(bias)),
        oracle::bounds_for(subject, {"output"}, {}, draw.contract).tensors.at("output").balls(0, 0));
  });
}

}  // namespace
}  // namespace seqparity::simulated
