// Other libraries' and partial kernels under the gate, in this process.

#include <gmock/gmock.h>

#include <cmath>
#include <span>

#include "core/error.h"
#include "core/text.h"
#include "harness/commands/gate.h"
#include "layers/all.h"
#include "reports/status.h"
#include "tests/drawn.h"
#include "tests/plugins/library_kernels.h"

namespace seqparity {
namespace {

using testing::HasSubstr;

constexpr const char* kSmall = "max_width=5 max_steps=6 max_sequences=6 ";

Report gate_on(const Backend& backend, Settings settings = {}) {
  settings.quick = true;
  settings.stop_at_first_failure = true;
  Report report = start_report("check");
  check(Candidate{backend}, settings, report);
  return report;
}

const Row& only_row(const Report& report) { return report.backends.at(0).rows.at(0); }

Finding first_failure_of(UserKernel kernel) {
  const Report report = gate_on(adapt(std::move(kernel)));
  EXPECT_EQ(decide(report).status, Status::fails);
  for (const FindingGroup& group : only_row(report).findings) {
    if (group.example.severity == Severity::failure) return group.example;
  }
  return {};
}

/// A PyTorch GRU in which `spoil` gets the elements of one tensor after every call that has it.
UserKernel spoiled(const std::string& name, const std::function<void(float*, Index)>& spoil) {
  return reference_kernel(gru_layer(), {Convention::pytorch, Layout::time_major},
                          text(kSmall, "misaligned=false"), [=](const UserCall& call) {
                            const UserBuffer* buffer = buffer_named(call, name);
                            if (buffer != nullptr && element_count(buffer->shape) > 0)
                              spoil(static_cast<float*>(buffer->data), element_count(buffer->shape));
                          });
}

/// A kernel that sees its calls changed by `change`.
UserKernel misreading(UserKernel kernel, const std::function<void(UserCall&)>& change) {
  kernel.forward = kernel.backward = [change, run = kernel.forward](UserCall call) {
    change(call);
    run(call);
  };
  return kernel;
}

TEST(UserKernels, AConcatThatIsGivenZerosForItsBiasNeedNotCopyExactly) {
  const auto findings = [](const std::string& bias) {
    const auto flushing_copy = [](const UserCall& call) {
      auto* to = static_cast<float*>(buffer_named(call, "output")->data);
      for (const UserBuffer* side : {buffer_named(call, "left"), buffer_named(call, "right")}) {
        for (const float value : std::span(static_cast<float*>(side->data), element_count(side->shape)))
          *to++ = std::fpclassify(value) == FP_SUBNORMAL ? 0 : value;
      }
    };
    const Declaration declaration{
        .layer = &seq_concat_layer(),
        .tensors = {"left_offsets", "right_offsets", "left", "right", bias, "output"}};
    const UserKernel kernel{.name = "theirs", .declarations = {declaration}, .forward = flushing_copy};
    Case subject = drawn(seq_concat_layer(), DType::float32,
                         {{"bias", "absent"}, {"data", "subnormal"}, {"wanted", "inference"}}, {4});
    subject.wanted = {"output"};
    subject.placement = Placement::aligned;
    std::string messages;
    for (const Finding& finding : perform(adapt(kernel), subject, {}).outcome.findings)
      messages += finding.message;
    return messages;
  };
  EXPECT_THAT(findings("bias?"), HasSubstr("got 0,"));
  EXPECT_EQ(findings("bias"), "");
}

TEST(UserKernels, CorrectOnesConformInEveryConvention) {
  for (const DataFormat& data_format :
       {DataFormat{Convention::onnx, Layout::time_major}, DataFormat{Convention::pytorch, Layout::packed},
        DataFormat{Convention::keras, Layout::batch_major},
        DataFormat{Convention::paddle, Layout::time_major}}) {
    for (const Layer* layer : {&gru_layer(), &lstm_layer()}) {
      const std::string limits =
          text(kSmall, "reverse=any activation=any ", layer == &gru_layer() ? "linear_before_reset=any" : "");
      const Report report = gate_on(adapt(reference_kernel(*layer, data_format, limits)));
      EXPECT_EQ(decide(report).status, Status::conforms)
          << layer->name << " " << name_of(data_format.convention) << ": " << join(decide(report).reasons);
      EXPECT_GT(only_row(report).classes.at("input_weight:random"), 10);
    }
  }
}

TEST(UserKernels, APartialKernelGetsEveryCaseInsideItsLimits) {
  UserKernel kernel = reference_kernel(lstm_layer(), {Convention::onnx, Layout::time_major},
                                       "widths=4,6 input_widths=5 max_steps=9 max_sequences=5 "
                                       "empty_sequences=false accumulate=false misaligned=false");
  kernel.declarations[0].tensors = split("X W R B initial_h initial_c Y Y_h Y_c grad_Y grad_X grad_R?", ' ');
  const Backend backend = adapt(kernel);
  const Report report = gate_on(backend);
  const Row& row = only_row(report);
  EXPECT_EQ(decide(report).status, Status::conforms) << join(decide(report).reasons);
  EXPECT_EQ(row.cases, std::ssize(gate_recipes(backend, {.quick = true})));
  for (const char* property : {"isolation", "repeated_calls", "weights_in_place", "gradient_subsets",
                               "same_bits_in_chunks", "same_bits_in_any_batch"})
    EXPECT_GT(row.properties.at(property).held, 0) << property;
  for (const char* reason :
       {"takes no peephole", "takes no empty sequences", "takes only widths of 4, 6",
        "takes only reverse=false", "takes only sequences of one length", "does not accumulate gradients"})
    EXPECT_EQ(row.skipped.count(reason), 1U) << reason;
}

TEST(UserKernels, TheirOwnMemoryIsGuarded) {
  EXPECT_EQ(first_failure_of(spoiled("output", [](float* data, Index size) { data[size] = 0; })).message,
            "forward wrote past the end of output");
  EXPECT_EQ(first_failure_of(spoiled("weight_hh_l0", [](float* data, Index) { data[0] += 1; })).message,
            "forward changed weight_hh_l0");

  const Finding unwritten = first_failure_of(
      misreading(reference_kernel(gru_layer(), {Convention::keras}, kSmall), [](UserCall& call) {
        std::erase_if(call.tensors, [](const UserBuffer& buffer) { return buffer.name == "final_h"; });
      }));
  EXPECT_EQ(unwritten.property, "outputs_written");
  EXPECT_THAT(unwritten.message, HasSubstr("final_h: "));
}

TEST(UserKernels, WeightsChangeInPlace) {
  std::vector<std::pair<void*, float>> seen;
  const Backend backend =
      adapt(spoiled("weight_hh_l0", [&](float* data, Index) { seen.emplace_back(data, data[0]); }));
  fuzz::CaseRequest request{{{"wanted", "inference"}, {"layout", "several"}}, "weights_in_place"};
  request.support = &backend.supports[0];
  const Case subject =
      without_withheld(backend, fuzz::Recipe{&gru_layer(), DType::float32, request, 1}.draw());
  EXPECT_FALSE(perform(backend, subject, {}).outcome.failed());
  ASSERT_EQ(seen.size(), 3U);
  EXPECT_EQ(seen[0].first, seen[1].first);
  EXPECT_EQ(seen[0].first, seen[2].first);
  EXPECT_NE(seen[0].second, seen[1].second);
}

TEST(UserKernels, EveryParameterAndItsGradientCounts) {
  for (const std::string name :
       {"grad_bias_ih_l0", "grad_bias_hh_l0", "grad_weight_ih_l0", "grad_weight_hh_l0"})
    EXPECT_THAT(first_failure_of(spoiled(name, [](float* data, Index) { data[0] *= 1.01F; })).message,
                HasSubstr(name));
  const UserKernel lstm = reference_kernel(lstm_layer(), {Convention::pytorch}, kSmall);
  for (const std::string name : {"bias_ih_l0", "bias_hh_l0"}) {
    std::vector<float> zeros(20);
    const auto drop = [&](UserCall& call) {
      for (UserBuffer& buffer : call.tensors) buffer.data = buffer.name == name ? zeros.data() : buffer.data;
    };
    EXPECT_EQ(first_failure_of(misreading(lstm, drop)).property, "forward_bound");
  }
}

TEST(UserKernels, AreDiagnosedInTheirOwnTerms) {
  // ONNX's gate order behind PyTorch's names.
  UserKernel swapped = reference_kernel(lstm_layer(), {Convention::onnx}, kSmall);
  swapped = misreading(swapped, [](UserCall& call) {
    const std::map<std::string, std::string> names = {
        {"input", "X"}, {"weight_ih_l0", "W"}, {"weight_hh_l0", "R"}, {"output", "Y"}};
    for (UserBuffer& buffer : call.tensors)
      buffer.name = buffer.name == "offsets" ? buffer.name : names.at(buffer.name);
  });
  swapped.data_format.convention = Convention::pytorch;
  swapped.declarations[0].tensors = split("offsets input weight_ih_l0 weight_hh_l0 output", ' ');
  const Finding order = first_failure_of(swapped);
  EXPECT_EQ(order.diagnosis,
            "it takes the gate blocks for i, o, f, g, but pytorch stores them as i, f, g, o");
  EXPECT_THAT(order.message, testing::StartsWith("output at sequence"));

  const UserKernel gru = reference_kernel(gru_layer(), {Convention::onnx, Layout::time_major}, kSmall);
  EXPECT_THAT(first_failure_of(misreading(gru, [](UserCall& call) { call.attributes.origin_mode = false; }))
                  .diagnosis,
              HasSubstr("h = (1 - z) * h' + z * candidate"));
}

TEST(UserKernels, WrongDeclarationsAreRefused) {
  const auto refusal = [](const char* tensors, const char* limits) -> std::string {
    try {
      UserKernel kernel = reference_kernel(gru_layer(), {Convention::onnx, Layout::time_major}, limits);
      kernel.declarations[0].tensors = split(tensors, ' ');
      adapt(kernel);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  EXPECT_EQ(refusal("X W R Y", ""), "");
  EXPECT_EQ(refusal("X W Y", ""), "theirs: gru: the tensors must include R");
  EXPECT_THAT(refusal("X W R", ""), HasSubstr("must include an output"));
  EXPECT_THAT(refusal("X W R Y_hh", ""), HasSubstr("did you mean \"Y_h\""));
  EXPECT_THAT(refusal("X W R Y grad_Y_h grad_X", ""), HasSubstr("grad_Y_h, but not Y_h"));
  EXPECT_THAT(refusal("X W R Y grad_X", ""), HasSubstr("for backward"));
  EXPECT_THAT(refusal("X W R Y", "max_widht=3"), HasSubstr("did you mean \"max_width\""));
  EXPECT_THAT(refusal("X W R Y", "max_width=0"), HasSubstr("whole number from 1"));
  EXPECT_THAT(refusal("X W R Y", "reverse"), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(refusal("X W R Y", "activation=gelu"), HasSubstr("gelu"));
  EXPECT_THAT(refusal("X W R Y", "width_multiple=16 max_width=8"), HasSubstr("disagree"));
}

TEST(FixedWeights, ReplaceTheDrawnOnes) {
  fuzz::CaseRequest request{{{"width", "6"},
                             {"bias", "random"},
                             {"peephole", "absent"},
                             {"input_weight", "random"},
                             {"layout", "one_long"}}};
  const Case model = fuzz::Recipe{&lstm_layer(), DType::float32, request, 1}.draw();
  Settings settings{.quick = true};
  settings.fix_weights(model);
  const Candidate candidate{reference::backend()};
  Report report;
  const Batch batch(candidate, settings, report);
  std::map<bool, int> projected;
  for (const fuzz::Recipe& recipe : gate_recipes(candidate.backend, settings)) {
    const Case drawn = converted(batch.draw(recipe), DType::float32);
    ASSERT_EQ(drawn.layer, &lstm_layer());
    for (const char* name : {"weight", "bias"}) ASSERT_EQ(drawn.tensors.at(name), model.tensors.at(name));
    ASSERT_EQ(drawn.find("peephole"), nullptr);
    const Tensor* input_weight = drawn.find("input_weight");
    ASSERT_TRUE(input_weight == nullptr || *input_weight == model.tensors.at("input_weight"));
    ++projected[input_weight != nullptr];
  }
  EXPECT_GT(std::min(projected[false], projected[true]), 30);

  settings.layers = {&gru_layer()};
  EXPECT_THROW(settings.fix_weights(model), Error);
}

}  // namespace
}  // namespace seqparity
