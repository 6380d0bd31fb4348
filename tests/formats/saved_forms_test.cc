#include <cmath>

#include "layers/all.h"
#include "tests/formats/samples.h"

namespace seqparity {
namespace {

Tensor ramp(int start, const Shape& shape, DType dtype = DType::float32) {
  Tensor tensor(dtype, shape);
  for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<double>(start + i) / 8);
  return tensor;
}

Case saved_case(DType dtype = DType::float32) {
  Case subject(gru_layer(), dtype);
  subject.attributes.reverse = true;
  subject.tensors = {{"offsets", Tensor::of_indices({0, 2, 2, 3})},
                     {"input", ramp(-9, {3, 6}, dtype)},
                     {"gate_weight", ramp(1, {2, 4}, dtype)},
                     {"state_weight", ramp(9, {2, 2}, dtype)},
                     {"bias", ramp(-2, {6}, dtype)},
                     {"grad_hidden", ramp(3, {3, 2}, dtype)}};
  return subject;
}

TEST(SavedByPython, Cases) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    EXPECT_TRUE(read_case(saved(text("gru_", name_of(dtype), ".safetensors"))) == saved_case(dtype));
  }
  EXPECT_TRUE(read_case(saved("gru_as_paddle.safetensors")) == saved_case());
  EXPECT_TRUE(read_case(saved("gru_int32_offsets.safetensors")) == saved_case());
  EXPECT_TRUE(read_case(saved("gru.json")) == saved_case());
}

TEST(SavedByPython, Results) {
  const Result expected = {{"hidden", ramp(0, {3, 2})},
                           {"grad_input", ramp(5, {3, 6})},
                           {"grad_gate_weight", ramp(-4, {2, 4})},
                           {"grad_state_weight", ramp(4, {2, 2})}};
  EXPECT_TRUE(read_result(saved("result.safetensors"), saved_case()) == expected);
  EXPECT_TRUE(read_result(saved("result_widened.safetensors"), saved_case()) == expected);
  EXPECT_TRUE(read_result(saved("result"), saved_case()) == expected);
}

TEST(SavedByPython, AGoldenFile) {
  const Golden golden = read_golden(saved("golden.safetensors"));
  EXPECT_EQ(golden.subject.dtype, DType::float32);
  EXPECT_THAT(golden.expected.at("output").values(), ElementsAre(3.0 / 64, 6.0 / 64));
  EXPECT_THAT(golden.bounds.at("output").values(), ElementsAre(1e-8, 1e-8));
}

TEST(SavedForms, AFolderMayHoldOtherFiles) {
  const Scratch scratch;
  fs::copy(saved("result/hidden.npy"), scratch / "HIDDEN.NPY");
  write_file(scratch / "._HIDDEN.npy", "what macOS adds");
  write_file(scratch / "log.txt", "done");
  EXPECT_TRUE(read_result(scratch.path(), saved_case()) == (Result{{"hidden", ramp(0, {3, 2})}}));
  fs::copy(saved("result/hidden.npy"), scratch / "hidden.npy");
  EXPECT_THAT(error_of([&] { read_result(scratch.path(), saved_case()); }),
              HasSubstr("\"hidden\" is given twice"));
}

TEST(SavedForms, ByteOrderMarkAndWindowsLineEnds) {
  const Case subject = decode_case(
      "\xef\xbb\xbf{\r\n\t\"Format\": \"SeqParity/1\",\r\n\"LAYER\": \"Outer_Product\", \"DType\": "
      "\"Float32\",\r\n"
      "\"Attributes\": {}, \"Tensors\": {\"Left\": [[1.0, 2e0]], \"RIGHT\": [[3]]}}\r\n",
      "case.json");
  EXPECT_TRUE(subject == json_case("outer_product", kTwoByOne));
}

TEST(SavedForms, NonFiniteNumbersAndMinusZero) {
  const Case subject =
      json_case("outer_product", R"("left": [[NaN, -Infinity, "Infinity", -0]], "right": [[0]])",
                R"("data": "NaN \" Infinity",)");
  const Tensor& left = subject.tensors.at("left");
  EXPECT_THAT(left.values(), ElementsAre(::testing::IsNan(), -INFINITY, INFINITY, 0));
  EXPECT_TRUE(std::signbit(left.get(3)));
  EXPECT_FALSE(std::signbit(subject.tensors.at("right").get(0)));
  EXPECT_EQ(subject.data, "NaN \" Infinity");
}

TEST(SavedForms, LengthsOnEachSideAndInAResult) {
  const Case subject = json_case("seq_concat", R"("left": [[1], [2]], "left_lengths": [0, 2], "right": [[3]],
                                                  "right_lengths": [[1], [0]])");
  EXPECT_THAT(subject.tensors.at("left_offsets").values(), ElementsAre(0, 0, 2));
  EXPECT_THAT(subject.tensors.at("right_offsets").values(), ElementsAre(0, 1, 1));
  const Result result = decode_result(R"({"tensors": {"output_lengths": [1, 2]}})", "r", subject);
  EXPECT_TRUE(result.at("output_offsets") == Tensor::of_indices({0, 1, 3}));
}

TEST(SavedForms, EmptyMatricesGetTheirWidth) {
  const Case plain = json_case("gated_recurrent", R"("lengths": [], "input": [], "grad_hidden": [],
                                                     "weight": [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]])");
  EXPECT_THAT(plain.tensors.at("input").shape(), ElementsAre(0, 6));
  EXPECT_THAT(plain.tensors.at("grad_hidden").shape(), ElementsAre(0, 2));
  EXPECT_THAT(plain.tensors.at("weight").shape(), ElementsAre(12));
  const Case projected = json_case("gru", R"("offsets": [0], "input": [], "h0": [], "weight": [1, 2, 3],
                                             "input_weight": [[1, 2, 3], [4, 5, 6]])");
  EXPECT_THAT(projected.tensors.at("input").shape(), ElementsAre(0, 2));
  const Case joined = json_case("seq_concat", R"("left": [], "left_lengths": [0], "right": [[1, 2, 3]],
                                                 "right_lengths": [1])");
  EXPECT_THAT(joined.tensors.at("left").shape(), ElementsAre(0, 3));
}

TEST(SavedForms, WantedAsAList) {
  EXPECT_THAT(json_case("outer_product", kTwoByOne, R"("wanted": ["Output", "grad_left"],)").wanted,
              ElementsAre("output", "grad_left"));
}

Tensor output_from(std::string_view numbers) {
  return decode_result(text(R"({"notes": [{"by": [null]}], "tensors": {"output": [[)", numbers, "]]}}"), "r",
                       json_case("outer_product", kTwoByOne))
      .at("output");
}

TEST(ResultDigits, AFloatPrintedInAnyWayIsThatFloat) {
  const Tensor floats(DType::float32, {1, 2}, {0.1F, 1e-7F / 3});
  for (const char* numbers :
       {"0.1, 3.3333333e-08", "0.100000001, 3.33333325e-08", "1.000000015e-01, 0.000000033333333",
        "0.10000000149011612, 3.3333332538632e-08"}) {
    EXPECT_TRUE(output_from(numbers) == floats) << numbers;
  }
}

TEST(ResultDigits, DigitsThatTheTypeCannotHoldAreKept) {
  EXPECT_TRUE(output_from("0.5, 0.3333333333333333") == Tensor(DType::float64, {1, 2}, {0.5, 1.0 / 3}));
  EXPECT_EQ(output_from("0.5, 1e300").get(1), 1e300);

  const Scratch scratch;
  const Result precise = {{"output", Tensor(DType::float64, {1, 2}, {0.5, 0.1})}};
  write_result(scratch / "result", precise);
  EXPECT_TRUE(read_result(scratch / "result", json_case("outer_product", kTwoByOne)) == precise);
}

}  // namespace
}  // namespace seqparity
