// The conventions against kernels that are written from each library's own definition.

#include <gmock/gmock.h>

#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "formats/conventions.h"
#include "formats/files.h"
#include "formats/safetensors.h"
#include "formats/translator.h"
#include "fuzz/generate.h"
#include "harness/adapters/declaration.h"
#include "harness/commands/single_case.h"
#include "layers/all.h"
#include "oracle/judge.h"
#include "tests/plugins/library_kernels.h"

namespace seqparity {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::vector<DataFormat>& library_formats() {
  static const std::vector<DataFormat> all = [] {
    std::vector<DataFormat> made;
    for (const Convention convention : {Convention::onnx, Convention::pytorch, Convention::keras}) {
      for (const Layout layout : {Layout::packed, Layout::time_major, Layout::batch_major})
        made.push_back({convention, layout});
    }
    return made;
  }();
  return all;
}

/// With every tensor that the data format has.
Case full_case(const Layer& layer, const DataFormat& data_format, std::uint64_t seed) {
  Declaration declaration{.layer = &layer, .tensors = all_tensors(layer, data_format)};
  apply_limits(&layer == &gru_layer() ? "reverse=any linear_before_reset=any accumulate=false"
                                      : "reverse=any accumulate=false",
               layer, declaration.limits);
  const Support support = parse_declaration(declaration, data_format).support;
  fuzz::CaseRequest request{{{"upstream", "all"}, {"wanted", "default"}, {"width", "3"}}};
  for (const char* name : {"input_weight", "bias", "state_bias", "peephole", "h0", "c0"})
    request.classes[name] = "random";
  request.lengths = {2, 4, 0, 1, 3};
  request.support = &support;
  fuzz::Random random(seed);
  Case subject = fuzz::generate(layer, DType::float32, request, random);
  subject.data_format = data_format;
  return subject;
}

Case read_json(const std::string& metadata, const std::string& tensors) {
  return decode_case(
      text(R"({"format": "seqparity/1", "dtype": "float32", )", metadata, R"(, "tensors": {)", tensors, "}}"),
      "case.json");
}

constexpr const char* kTorchGru = R"("layer": "gru", "convention": "pytorch")";
constexpr const char* kTorchWeights = R"("weight_ih_l0": [[1], [2], [3]], "weight_hh_l0": [[4], [5], [6]])";

TEST(Conventions, ForwardAgreesWithEachLibrarysDefinition) {
  for (const DataFormat& data_format : library_formats()) {
    for (const Layer* layer : {&gru_layer(), &lstm_layer()}) {
      for (std::uint64_t seed = 0; seed < 6; ++seed) {
        SCOPED_TRACE(text(layer->name, " ", name_of(data_format.convention), " ", name_of(data_format.layout),
                          " ", seed));
        const Case subject = full_case(*layer, data_format, seed);
        const Tensors outputs =
            library_forward(*layer, subject.attributes, data_format, library_inputs(subject));
        const std::vector<Result> results = native_results(subject, outputs);
        ASSERT_EQ(results.size(), 1U);
        EXPECT_EQ(judge(subject, results[0], contract_for(subject)).forward, Verdict::pass);
      }
    }
  }
}

TEST(Conventions, ShapesAreTheLibrarysOwn) {
  const auto shapes = [](const Layer& layer, const DataFormat& data_format) {
    Case subject = full_case(layer, data_format, 1);
    subject.attributes = default_attributes(layer, data_format.convention);
    if (!subject.attributes.linear_before_reset) subject.tensors.erase("state_bias");
    Tensors all = library_inputs(subject);
    all.merge(library_result(subject, run_directly(reference::backend(), subject)));
    std::map<std::string, Shape> found;
    for (const auto& [name, tensor] : all) found[name] = tensor.shape();
    return found;
  };
  using testing::IsSupersetOf;
  using Shapes = std::vector<std::pair<const std::string, Shape>>;
  EXPECT_THAT(shapes(lstm_layer(), {Convention::onnx, Layout::time_major}),
              IsSupersetOf(Shapes{{"R", {1, 12, 3}},
                                  {"B", {1, 24}},
                                  {"P", {1, 9}},
                                  {"sequence_lens", {5}},
                                  {"Y", {4, 1, 5, 3}},
                                  {"Y_c", {1, 5, 3}}}));
  EXPECT_THAT(shapes(gru_layer(), {Convention::onnx, Layout::batch_major}),
              IsSupersetOf(Shapes{{"Y", {5, 4, 1, 3}}, {"initial_h", {5, 1, 3}}}));
  EXPECT_THAT(
      shapes(gru_layer(), {Convention::pytorch, Layout::batch_major}),
      IsSupersetOf(Shapes{
          {"grad_weight_hh_l0", {9, 3}}, {"bias_hh_l0", {9}}, {"output", {5, 4, 3}}, {"h_n", {1, 5, 3}}}));
  EXPECT_THAT(shapes(gru_layer(), {Convention::keras, Layout::packed}),
              IsSupersetOf(Shapes{
                  {"recurrent_kernel", {3, 9}}, {"bias", {2, 9}}, {"outputs", {10, 3}}, {"offsets", {6}}}));
  EXPECT_THAT(shapes(lstm_layer(), {Convention::keras, Layout::batch_major}),
              IsSupersetOf(Shapes{{"bias", {12}}, {"final_c", {5, 3}}}));
}

TEST(Conventions, BothBiasesMatterAndTheirSumIsExact) {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    const Case subject = converted(full_case(lstm_layer(), {Convention::pytorch}, 2), dtype);
    const Tensor parts = split_bias(subject, Convention::pytorch);
    for (Index j = 0; j < parts.columns(); ++j) {
      const double whole = subject.find("bias")->get(j);
      EXPECT_EQ(parts.get(j) + parts.get(parts.columns() + j), whole);
      EXPECT_GT(std::min(parts.get(j) / whole, parts.get(parts.columns() + j) / whole), 0.15);
    }
  }
}

TEST(Conventions, PaddingIsRubbishInInputsAndZeroInUpstreamGradients) {
  const Tensors theirs = library_inputs(full_case(gru_layer(), {Convention::keras, Layout::batch_major}, 3));
  // Sequence 2 is empty.
  const auto row = [&](const char* name) {
    return theirs.at(name).get(Index{2} * 4 * theirs.at(name).columns());
  };
  EXPECT_GE(std::abs(row("inputs")), 2);
  EXPECT_EQ(row("grad_outputs"), 0);
}

TEST(ConventionFiles, ComeBackAsTheyWereWritten) {
  const std::filesystem::path path =
      std::filesystem::path(testing::TempDir()) / text("convention-", getpid(), ".safetensors");
  std::vector<DataFormat> data_formats = library_formats();
  data_formats.push_back({Convention::paddle, Layout::batch_major});
  for (const DataFormat& data_format : data_formats) {
    for (const Layer* layer : {&gru_layer(), &lstm_layer()}) {
      const Case subject = full_case(*layer, data_format, 4);
      write_case(path, subject);
      const Case read = read_case(path);
      EXPECT_EQ(read.tensors, subject.tensors);
      EXPECT_EQ(read.attributes, subject.attributes);
      EXPECT_EQ(library_inputs(read), library_inputs(subject));
      // A worker gets the case in our own form.
      Case sent = decode_case(encode_case(read), "bytes");
      sent.data_format = read.data_format;
      EXPECT_EQ(sent, read);

      Result result = run_directly(reference::backend(), read);
      write_result(path, library_result(read, result));
      if (data_format.convention != Convention::paddle) result.erase("cell");
      EXPECT_EQ(read_results(path, read), std::vector{result});
    }
  }
  std::filesystem::remove(path);
}

TEST(ConventionFiles, BiasesThatCancelWidenTheBound) {
  Case subject = read_json(
      kTorchGru,
      text(
          kTorchWeights,
          R"(, "input": [[[0.3]]], "h_0": [[[0.1]]], "bias_ih_l0": [1000.1, 1000.1, 0], "bias_hh_l0": [-1000, -1000, 0])"));
  const Result result = native_results(subject, library_forward(gru_layer(), subject.attributes,
                                                                subject.data_format, library_inputs(subject)))
                            .at(0);
  EXPECT_NE(judge(subject, result, contract_for(subject)).forward, Verdict::fail);
  subject.bias_parts = {};
  EXPECT_EQ(judge(subject, result, contract_for(subject)).forward, Verdict::fail);
}

TEST(ConventionFiles, EitherBiasGradientCanFail) {
  const Case subject = full_case(lstm_layer(), {Convention::pytorch, Layout::time_major}, 5);
  for (const char* name : {"grad_bias_ih_l0", "grad_bias_hh_l0"}) {
    Tensors theirs = library_result(subject, run_directly(reference::backend(), subject));
    theirs.at(name).set(7, theirs.at(name).get(7) + 0.01);
    const std::vector<Result> readings = native_results(subject, theirs);
    EXPECT_EQ(judge(subject, readings.front(), contract_for(subject), {.second_answers = &readings.back()})
                  .backward,
              Verdict::fail)
        << name;
  }
}

TEST(ConventionFiles, DefaultsAreTheLibrarys) {
  const Case unbatched = read_json(
      kTorchGru,
      R"("weight_ih": [[1], [2], [3]], "WEIGHT_HH_L0_reverse": [[4], [5], [6]], "input": [[1], [2]])");
  EXPECT_TRUE(unbatched.attributes.origin_mode && unbatched.attributes.linear_before_reset);
  EXPECT_EQ(unbatched.tensors.at("offsets"), Tensor::of_indices({0, 2}));
  EXPECT_THAT(unbatched.tensors.at("gate_weight").values(), testing::ElementsAre(5, 4));

  const Case keras = read_json(
      R"("layer": "gru", "convention": "keras")",
      R"("kernel": [[1, 2, 3]], "recurrent_kernel": [[4, 5, 6]], "inputs": [[[1], [2], [3]], [[4], [5], [6]]], "lengths": [1, 2])");
  EXPECT_THAT(keras.tensors.at("input").values(), testing::ElementsAre(1, 4, 5));
}

TEST(ConventionFiles, BadInputIsRefusedInTheLibrarysTerms) {
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {R"("input": [[[1, 2]]])",
       "input is 1 x 1 x 2, but must be 1 x 1 x 1 (convention pytorch, layout time_major)"},
      {R"("input": [[[1]]], "lengths": [2])",
       "sequence 0 has length 2, but input (1 x 1 x 1, time_major) has 1 steps"},
      {R"("input": [[[1]]], "lengths": [1, 1])", "there are 2 lengths"},
      {R"("input": [[[1]]], "lengths": [-1])", "lengths[0] is -1"},
      {R"("input": [[[1]]], "offsets": [])", "offsets must be a vector of N+1 values"},
      {R"("input": [[[1]]], "h_0": [[[1]], [[1]]])", "h_0 is 2 x 1 x 1, but must be 1 x 1 x 1"},
      {R"("input": [[[1]]], "weight_ih_10": [[1]])", R"(did you mean "weight_ih_l0")"},
      {R"("input": [[[1]]], "weight_ih_l0_reverse": [[1]])", "weight_hh_l0_reverse is missing"},
      {R"("input": [[[1]]], "output": [[[1]]])", "output belongs in a result"},
      {R"("input": [1])", "input needs at least 2 axes"},
      {R"("h_0": [[1]])", "input is missing"}};
  for (const auto& refusal : refusals) {
    EXPECT_THAT([&] { read_json(kTorchGru, text(kTorchWeights, ", ", refusal.first)); },
                ThrowsMessage<Error>(HasSubstr(refusal.second)));
  }
  EXPECT_THAT([] { read_json(R"("layer": "gru", "convention": "torch")", ""); },
              ThrowsMessage<Error>(HasSubstr("pytorch")));
  EXPECT_THAT([] { read_json(R"("layer": "lstm_step", "convention": "onnx")", ""); },
              ThrowsMessage<Error>(HasSubstr("only gru, lstm")));
}

}  // namespace
}  // namespace seqparity
