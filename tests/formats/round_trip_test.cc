#include <bit>
#include <cmath>
#include <limits>

#include "formats/case_metadata.h"
#include "layers/all.h"
#include "tests/formats/samples.h"

namespace seqparity {
namespace {

TEST(RoundTrip, EveryLayerInEveryTypeAndFormat) {
  const Scratch scratch;
  for (const Layer* layer : all_layers()) {
    for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
      for (const fs::path& path : {scratch / "file.safetensors", scratch / "file.JSON"}) {
        SCOPED_TRACE(text(layer->name, " ", name_of(dtype), " ", path.string()));
        const Case subject = sample_case(*layer, dtype);
        write_case(path, subject);
        EXPECT_EQ(read_file(path).starts_with("{\n"), path.extension() == ".JSON");
        EXPECT_TRUE(read_case(path) == subject);
        write_result(path, sample_result(subject));
        EXPECT_TRUE(read_result(path, subject) == sample_result(subject));
      }
    }
  }
}

TEST(RoundTrip, ABatchWithNoRows) {
  const Scratch scratch;
  for (const Layer* layer : all_layers()) {
    SCOPED_TRACE(layer->name);
    const Case subject = sample_case(*layer, DType::float32, 0);
    EXPECT_TRUE(decode_case(encode_case(subject), "pipe") == subject);
    write_result(scratch / "result.json", sample_result(subject));
    EXPECT_TRUE(read_result(scratch / "result.json", subject) == sample_result(subject));
    // In JSON, only the parameters can tell the width.
    write_case(scratch / "case.json", subject);
    EXPECT_EQ(read_case(scratch / "case.json") == subject,
              layer != &outer_product_layer() && !layer->hides_state());
  }
}

TEST(RoundTrip, EveryValueOfEveryAttribute) {
  for (const Layer* layer : all_layers()) {
    for (const AttributeSpec& spec : layer->all_attributes()) {
      for (const std::string& value : spec.all_values()) {
        // Those need other tensors.
        if (value == "sequence_softmax" || spec.of_network || spec.symbol != 0) continue;
        Case subject = sample_case(*layer, DType::float32);
        if (!spec.parameter_of.empty())
          layer->attribute(spec.parameter_of).set(subject.attributes, "hard_sigmoid");
        spec.set(subject.attributes, value);
        EXPECT_TRUE(decode_case(encode_case(subject), "pipe") == subject) << spec.name << " " << value;
        EXPECT_EQ(metadata_of(subject).contains(spec.name), !spec.extra || value != spec.default_value());
      }
    }
  }
}

TEST(RoundTrip, EverythingThatReplaysAFailure) {
  Case subject = sample_case(gru_layer(), DType::float64);
  subject.wanted = {"hidden", "grad_bias", "batch_gate"};
  subject.accumulate = true;
  subject.initial["grad_bias"] = sample_tensor(DType::float64, {6});
  subject.threads = 3;
  subject.placement = Placement::page_end;
  subject.contract = "float64,act=1e-5";
  subject.property = "isolation";
  subject.seed = std::numeric_limits<std::uint64_t>::max();
  subject.data = "ordinary";
  const Scratch scratch;
  for (const fs::path& path : {scratch / "case", scratch / "case.json"}) {
    write_case(path, subject);
    EXPECT_TRUE(read_case(path) == subject);
  }
  Case inference = sample_case(lstm_layer(), DType::float32);
  inference.inference = true;
  EXPECT_TRUE(decode_case(encode_case(inference), "pipe") == inference);
}

TEST(RoundTrip, SpecialValues) {
  using Limits = std::numeric_limits<float>;
  Case subject(outer_product_layer(), DType::float32);
  subject.tensors["left"] = Tensor(DType::float32, {1, 4}, {-0.0, Limits::denorm_min(), Limits::max(), 1e20});
  subject.tensors["right"] = Tensor(DType::float32, {1, 3}, {INFINITY, -INFINITY, NAN});
  const Scratch scratch;
  write_case(scratch / "case.json", subject);
  EXPECT_TRUE(read_case(scratch / "case.json") == subject);
  subject.tensors["right"].data<float>()[2] = std::bit_cast<float>(0xffa00123U);
  EXPECT_TRUE(decode_case(encode_case(subject), "pipe") == subject);
}

Golden sample_golden() {
  Golden golden{sample_case(seq_concat_layer(), DType::float32)};
  golden.expected = sample_result(golden.subject);
  for (const auto& [name, tensor] : golden.expected) {
    if (tensor.dtype() != DType::int64)
      golden.bounds[name] = sample_tensor(DType::float64, tensor.shape(), 4);
  }
  return golden;
}

TEST(GoldenFile, ReadsWholeOrAsItsCase) {
  const Scratch scratch;
  write_file(scratch / "golden", encode_golden(sample_golden()));
  EXPECT_TRUE(read_golden(scratch / "golden") == sample_golden());
  EXPECT_TRUE(read_case(scratch / "golden") == sample_golden().subject);
}

TEST(GoldenFile, MustBeAbleToFailAKernel) {
  const auto error_after = [](const auto& change) {
    Golden golden = sample_golden();
    change(golden);
    return error_of([&] { decode_golden(encode_golden(golden), "g"); });
  };
  EXPECT_THAT(error_after([](Golden& golden) { golden.expected.clear(); }), HasSubstr("has none"));
  EXPECT_EQ(error_after([](Golden& golden) { golden.bounds.erase("output"); }),
            "g: expected.output needs bound.output, which is missing");
  EXPECT_EQ(error_after([](Golden& golden) { golden.expected.erase("output"); }),
            "g: bound.output needs expected.output, which is missing");
  EXPECT_THAT(error_after([](Golden& golden) { golden.bounds["output"].set(1, NAN); }),
              HasSubstr("distances"));
  EXPECT_THAT(error_after([](Golden& golden) { golden.bounds["output"].reshape({4, 3}); }),
              StartsWith("g: bound: seq_concat: output has 4 rows"));
}

// The golden files are compared byte for byte, so the layout is part of the format.
TEST(GoldenFile, HasAFixedLayout) {
  Golden golden{Case(outer_product_layer(), DType::float32)};
  golden.subject.tensors["left"] = Tensor(DType::float32, {1, 1}, {1});
  golden.bounds["output"] = Tensor(DType::float64, {1, 1}, {2});
  using namespace std::string_literals;
  EXPECT_EQ(encode_golden(golden),
            "\xd0\0\0\0\0\0\0\0"s +
                R"({"__metadata__":{"dtype":"float32","format":"seqparity/1","layer":"outer_product"},)"
                R"("bound.output":{"dtype":"F64","shape":[1,1],"data_offsets":[0,8]},)"
                R"("left":{"dtype":"F32","shape":[1,1],"data_offsets":[8,12]}})" +
                "\0\0\0\0\0\0\0\x40\0\0\x80\x3f"s);
}

}  // namespace
}  // namespace seqparity
