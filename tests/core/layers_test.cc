#include "core/layers.h"

#include <gmock/gmock.h>

#include <cmath>

#include "cases/backend.h"
#include "core/kernels.h"
#include "core/sequence_to_batch.h"
#include "layers/all.h"
#include "reference/reference.h"

namespace seqparity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> waves(Index count) {
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) values[i] = std::sin(static_cast<float>(3 * i + count));
  return values;
}

struct GruCall : testing::Test {
  std::vector<Index> offsets = {0, 2, 5};
  std::vector<float> input = waves(30), weight = waves(12), hidden = std::vector<float>(10, 7);
  Gru<float> layer;
  Saved saved;

  GruCall() {
    layer.offsets = offsets;
    layer.input = {input.data(), 5, 6};
    use_flat_weight(layer, weight.data(), 2);
    layer.hidden = {hidden.data(), 5, 2};
  }

  void expect_refusal(const std::string& words) {
    EXPECT_THAT([&] { forward(reference::kernels<float>(), layer); }, ThrowsMessage<Error>(HasSubstr(words)));
    EXPECT_THAT(hidden, testing::Each(7));
  }
};

TEST_F(GruCall, AWrongShapeNamesWhatDecidedTheSize) {
  layer.input = {input.data(), 5, 5};
  expect_refusal("gru: input has 5 columns, but state_weight is 2 x 2, so it needs 6");
}

TEST_F(GruCall, OffsetsMustRunFromZeroUpToTheRows) {
  offsets[1] = 6;
  expect_refusal("offsets must not decrease, but offsets[2] is 5 after 6");
  offsets[2] = 6;
  expect_refusal("offsets ends at 6, but input has 5 rows");
  offsets[0] = 1;
  expect_refusal("offsets must start at 0, but starts at 1");
}

TEST_F(GruCall, StateBiasNeedsItsAttribute) {
  layer.state_bias = {weight.data(), 2};
  expect_refusal("state_bias needs linear_before_reset=true");
}

TEST_F(GruCall, NotEveryActivationIsRecurrent) {
  layer.activation = Activation::softmax;
  expect_refusal("activation must be one of identity, sigmoid, tanh, relu, affine,");
  expect_refusal("but is softmax");
}

TEST_F(GruCall, AParameterNeedsAnActivationThatHasIt) {
  layer.activation_alpha = 0.5;
  expect_refusal("activation_alpha is given, but tanh has no alpha");
}

TEST_F(GruCall, AnOutputMustBeThereAndOverlapNothing) {
  layer.hidden = {input.data() + 20, 5, 2};
  expect_refusal("hidden overlaps input");
  layer.hidden = {nullptr, 5, 2};
  expect_refusal("hidden has a null pointer");
  layer.hidden = {};
  expect_refusal("the output hidden is missing");
}

TEST_F(GruCall, BackwardRefusesWhatAnotherCallSaved) {
  const auto run_backward = [&] { backward(reference::kernels<float>(), layer, saved, {}); };
  EXPECT_THAT(run_backward, ThrowsMessage<Error>(HasSubstr("one that no call has filled")));
  forward(reference::kernels<float>(), layer, &saved);
  EXPECT_NO_THROW(run_backward());
  offsets[1] = 3;
  EXPECT_THAT(run_backward, ThrowsMessage<Error>(HasSubstr("that of a call with other")));
}

// Catches silently wrong gradients in a stack whose layers have one shape.
TEST_F(GruCall, BackwardRefusesWhatALayerOfTheSameShapeSaved) {
  std::vector<float> other_hidden(10);
  Gru<float> other = layer;
  other.hidden = {other_hidden.data(), 5, 2};
  forward(reference::kernels<float>(), other, &saved);
  forward(reference::kernels<float>(), layer);
  EXPECT_THAT([&] { backward(reference::kernels<float>(), layer, saved, {}); },
              ThrowsMessage<Error>(HasSubstr("other output buffers")));
}

TEST_F(GruCall, BackwardTakesCopiesOfTheInputs) {
  forward(reference::kernels<float>(), layer, &saved);
  const std::vector<Index> offsets_copy = offsets;
  const std::vector<float> input_copy = input;
  layer.offsets = offsets_copy;
  layer.input = {input_copy.data(), 5, 6};
  EXPECT_NO_THROW(backward(reference::kernels<float>(), layer, saved, {}));
}

TEST_F(GruCall, AnActivationNeedsABackendThatHasIt) {
  Kernels<float> kernels = reference::kernels<float>();
  kernels.extras.clear();
  layer.gate_activation = Activation::hard_sigmoid;
  EXPECT_THAT([&] { forward(kernels, layer); },
              ThrowsMessage<Error>(HasSubstr("gru: this backend has no hard_sigmoid")));
  EXPECT_THAT(hidden, testing::Each(7));
}

struct OneRow : testing::Test {
  std::vector<Index> offsets = {0, 1};
  std::vector<double> input = {0.25, 0.5, 0.75, 1}, weight = std::vector<double>(8, 0.5), h0 = {2, -1};
  std::vector<double> projection = {3, -2}, hidden = {7, 7};
  Rnn<double> rnn = {.offsets = offsets,
                     .input = {input.data(), 1, 1},
                     .weight = {weight.data(), 1, 1},
                     .h0 = {h0.data(), 1, 1},
                     .hidden = {hidden.data(), 1, 1}};
  Lstm<double> lstm = {.offsets = offsets,
                       .input = {input.data(), 1, 4},
                       .weight = {weight.data(), 2, 4},
                       .h0 = {h0.data(), 1, 2},
                       .hidden = {hidden.data(), 1, 2},
                       .projection_weight = {projection.data(), 1, 2}};
  Kernels<double> kernels = reference::kernels<double>();
  Saved saved;
};

TEST_F(OneRow, RnnWithAHardSigmoid) {
  rnn.activation = Activation::hard_sigmoid;
  rnn.activation_alpha = 0.25;
  forward(kernels, rnn, &saved);
  EXPECT_EQ(hidden[0], 0.25 * (0.25 + 2 * 0.5) + 0.5);
  const double upstream = 3;
  double grad_weight = 0;
  backward(kernels, rnn, saved, {.hidden = {&upstream, 1, 1}, .weight = {&grad_weight, 1, 1}});
  EXPECT_EQ(grad_weight, 3 * 0.25 * 2);
}

TEST_F(OneRow, LstmWithAProjection) {
  lstm.gate_activation = lstm.activation = lstm.state_activation = Activation::identity;
  forward(kernels, lstm, &saved);
  const double unprojected = 1.5 * (0.75 * 1);
  EXPECT_THAT(hidden, ElementsAre(3 * unprojected, -2 * unprojected));
  std::vector<double> gradient(2);
  backward(kernels, lstm, saved, {.hidden = {h0.data(), 1, 2}, .projection_weight = {gradient.data(), 1, 2}});
  EXPECT_THAT(gradient, ElementsAre(2 * unprojected, -unprojected));
}

TEST_F(OneRow, BackwardRefusesOtherParameters) {
  lstm.gate_activation = lstm.state_activation = Activation::hard_sigmoid;
  lstm.gate_activation_alpha = 0.25;
  forward(kernels, lstm, &saved);
  std::swap(lstm.gate_activation_alpha, lstm.state_activation_beta);
  EXPECT_THAT([&] { backward(kernels, lstm, saved, {}); },
              ThrowsMessage<Error>(HasSubstr("a call with other")));
}

TEST_F(OneRow, AProjectionNeedsABackendThatHasIt) {
  kernels.extras.clear();
  EXPECT_THAT([&] { forward(kernels, lstm); },
              ThrowsMessage<Error>(HasSubstr("lstm: this backend has no projection_weight")));
  EXPECT_THAT(hidden, testing::Each(7));
}

TEST_F(OneRow, ATableWithoutAnEntryRefusesTheLayerAndDoesNotDeclareIt) {
  kernels.rnn = {};
  const auto refusal = ThrowsMessage<Error>(HasSubstr("rnn: this backend does not have the layer"));
  EXPECT_THAT([&] { forward(kernels, rnn); }, refusal);
  EXPECT_THAT([&] { backward(kernels, rnn, saved, {}); }, refusal);
  const Backend backend = make_backend("", reference::kernels<float>(), kernels);
  EXPECT_NE(backend.support_for(rnn_layer(), DType::float32), nullptr);
  EXPECT_EQ(backend.support_for(rnn_layer(), DType::float64), nullptr);
  EXPECT_NE(backend.support_for(gated_recurrent_layer(), DType::float64), nullptr);
}

TEST(SequenceToBatch, RanksByLengthWithTiesByIndex) {
  const std::vector<Index> offsets = {0, 2, 2, 5, 7};
  const BatchLayout layout = sequence_to_batch(offsets);
  EXPECT_THAT(layout.batch_order, ElementsAre(2, 0, 3, 1));
  EXPECT_THAT(layout.batch_offsets, ElementsAre(0, 3, 6, 7));
  EXPECT_THAT(layout.batch_rows, ElementsAre(2, 0, 5, 3, 1, 6, 4));
  EXPECT_THAT(sequence_to_batch(offsets, true).batch_rows, ElementsAre(4, 1, 6, 3, 0, 5, 2));
}

TEST(SequenceToBatch, TakesNoSequences) {
  const std::vector<Index> offsets = {0};
  EXPECT_THAT(sequence_to_batch(offsets).batch_offsets, ElementsAre(0));
  EXPECT_THROW(sequence_to_batch({}), Error);
}

// The slip `{0, 5}` compiles, as a null pointer and a size.
TEST(SequenceToBatch, RefusesANullPointer) {
  EXPECT_THAT([] { sequence_to_batch({nullptr, 5}); }, ThrowsMessage<Error>(HasSubstr("null pointer")));
}

struct LayerObject : GruCall {
  GatedRecurrentLayer<float> make(const GatedRecurrentLayer<float>::Settings& settings = {}) {
    GatedRecurrentLayer<float> object(reference::kernels<float>(), 2, settings);
    std::copy(weight.begin(), weight.end(), object.weight().begin());
    return object;
  }
};

TEST_F(LayerObject, BothSchedulesComputeGru) {
  forward(reference::kernels<float>(), layer);
  for (const Schedule schedule : {Schedule::batch, Schedule::sequence}) {
    std::vector<float> own(10);
    make({.schedule = schedule}).forward(offsets, layer.input, {own.data(), 5, 2});
    EXPECT_EQ(own, hidden);
  }
}

TEST_F(LayerObject, BackwardIsThatOfGruEvenAfterAMove) {
  const std::vector<float> upstream = waves(10);
  std::vector<float> want(12), got(12);
  GruGradients<float> gradients{.hidden = {upstream.data(), 5, 2}};
  use_flat_weight(gradients, want.data(), 2);
  forward(reference::kernels<float>(), layer, &saved);
  backward(reference::kernels<float>(), layer, saved, gradients);

  GatedRecurrentLayer<float> object = make();
  EXPECT_THAT([&] { object.backward({}); }, ThrowsMessage<Error>(HasSubstr("a forward call first")));
  object.forward(offsets, layer.input, layer.hidden);
  const GatedRecurrentLayer<float> moved = std::move(object);
  moved.backward({.hidden = gradients.hidden, .weight = got});
  EXPECT_EQ(got, want);
  EXPECT_THAT(got, testing::Each(testing::Ne(0)));
}

TEST_F(LayerObject, AStreamIgnoresBoundariesAndCarriesItsState) {
  const std::vector<Index> whole = {0, 5}, head = {0, 1, 3}, tail = {0, 2};
  layer.offsets = whole;
  forward(reference::kernels<float>(), layer);

  GatedRecurrentLayer<float> object = make();
  object.reset_state();
  std::vector<float> own(10);
  object.forward(head, layer.input.slice(0, 3), {own.data(), 3, 2});
  GatedRecurrentLayer<float> successor = make();
  const std::vector<float> state = object.get_state();
  successor.set_state(state);
  successor.forward(tail, layer.input.slice(3, 2), {own.data() + 6, 2, 2});
  EXPECT_EQ(own, hidden);
  EXPECT_THAT(successor.get_state(), ElementsAre(hidden[8], hidden[9]));
}

TEST_F(LayerObject, MisuseOfStreamingIsAnError) {
  EXPECT_THAT([&] { make().get_state(); }, ThrowsMessage<Error>(HasSubstr("no state before")));
  EXPECT_THAT([&] { make({.reverse = true}).reset_state(); }, ThrowsMessage<Error>(HasSubstr("reverse")));
  EXPECT_THAT([&] { make().set_state({nullptr, 2}); }, ThrowsMessage<Error>(HasSubstr("null pointer")));
  GatedRecurrentLayer<float> object = make();
  object.reset_state();
  object.forward(offsets, layer.input, layer.hidden);
  EXPECT_THAT([&] { object.backward({}); }, ThrowsMessage<Error>(HasSubstr("a stream has no backward")));
}

}  // namespace
}  // namespace seqparity
