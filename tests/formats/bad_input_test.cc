#include <unistd.h>

#include "formats/npy.h"
#include "formats/safetensors.h"
#include "tests/formats/samples.h"

namespace seqparity {
namespace {

using namespace std::string_literals;

struct Refusal {
  std::string input;
  std::string message;
};

template <class Reader>
void expect_refusals(const std::vector<Refusal>& refusals, const Reader& read) {
  for (const Refusal& refusal : refusals) {
    EXPECT_THAT(error_of([&] { read(refusal.input); }), HasSubstr(refusal.message));
  }
}

constexpr std::string_view kSmallGru = R"("lengths": [1], "input": [[1, 2, 3]], "weight": [1, 2, 3])";

TEST(BadCase, SettingsAreNeverIgnored) {
  expect_refusals(
      {{R"("attributes": {"revers": true},)",
        R"(case.json: gru: unknown attribute or key "revers"; did you mean "reverse"?)"},
       {R"("atributes": {"reverse": true},)", R"(did you mean "attributes"?)"},
       {R"("acumulate": true,)", R"(did you mean "accumulate"?)"},
       {R"("schedule": "batch",)", "gru has no attribute schedule; it has reverse, "},
       {R"("attributes": {"reverse": "ture"},)", R"(did you mean "true"?)"},
       {R"("attributes": {"reverse": null},)", "but is null"},
       {R"("attributes": {"reverse": [true]},)", "but is an array"},
       {R"("attributes": ["reverse"],)", "attributes: expected a JSON object, but found an array"},
       {R"("attributes": {"reverse": 1, "reverse": 0},)", R"(the key "reverse" is given twice)"},
       {R"("Reverse": 0, "attributes": {"reverse": 1},)", R"(the key "reverse" is given twice)"},
       {R"("property": "isolaton",)", R"(did you mean "isolation"?)"},
       {R"("wanted": ["hiden"],)", R"(did you mean "hidden"?)"},
       {R"("seed": -1,)", "seed must be a whole number"},
       {R"("threads": 2.5,)", "threads must be a whole number"},
       {R"("threads": 0,)", "threads must be at least 1"}},
      [](const std::string& more) { json_case("gru", kSmallGru, more); });
}

TEST(BadCase, Tensors) {
  expect_refusals(
      {{R"("bais": [1, 2, 3])", R"(did you mean "bias"?)"},
       {R"("Input": [[1, 2, 3]])", R"(the tensor "input" is given twice)"},
       {R"("offsets": [0, 1])", "give either lengths or offsets, but not both"},
       {R"("state_weight": [[1]])", "give either weight or state_weight, but not both"},
       {R"("hidden": [[1]])", "belongs in a result"},
       {R"("h0": [[1], [2, 3]])", "\"h0\": expected 1 value, as in the first row, at [1], but found 2"},
       {R"("h0": [[1], 2])", "expected an array at [1], but found a number"},
       {R"("h0": [1, [2]])", "expected a number at [1], but found a nested array"},
       {R"("h0": [[], [[]]])", "as in the first row"},
       {R"("bias": [1, null, 3])", "expected a number at [1], but found null"},
       {R"("bias": [1, "2", 3])", "but found \"2\""},
       {R"("bias": [1, {"a": 2}, 3])", "but found an object"},
       {R"("bias": 1)", "expected an array of numbers"},
       {R"("bias": [1, 2, 1e39])", "bias holds 1e+39, which is too large for float32"},
       {R"("bias": [1, 2, nan])", "not valid JSON: parse error at line 1"},
       {R"("h0": [])", "h0 has 0 rows"}},
      [](const std::string& more) { json_case("gru", text(kSmallGru, ", ", more)); });
  expect_refusals(
      {{R"("lengths": [2, -1], "weight": [1, 2, 3])", "lengths[1] is -1"},
       {R"("offsets": [0, 0.5, 1], "weight": [1, 2, 3])", "offsets[1] is 0.5"},
       {R"("offsets": [0, NaN], "weight": [1, 2, 3])", "must hold whole numbers"},
       {R"("lengths": [2], "weight": [1, 2, 3])", "but input has 1 rows"},
       {R"("lengths": [1], "weight": [1, 2, 3, 4])", "weight must have 3*D*D values"},
       // The transpose, as PyTorch keeps it, has the right count but another meaning.
       {R"("lengths": [1], "weight": [[1,2], [3,4], [5,6], [7,8], [9,10], [11,12]])", "its shape is 6 x 2"}},
      [](const std::string& more) { json_case("gru", R"("input": [[1, 2, 3]], )" + more); });
}

std::string with_header(const std::string& header, const std::string& data = "") {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + data;
}

std::string with_entry(std::string_view dtype, std::string_view shape, std::string_view range,
                       std::size_t data) {
  return with_header(
      text(R"({"x": {"dtype": ")", dtype, R"(", "shape": )", shape, R"(, "data_offsets": )", range, "}}"),
      std::string(data, '\0'));
}

TEST(BadCase, Files) {
  expect_refusals(
      {{"", "file: expected safetensors or JSON, but the file is empty"},
       {"[1]", "expected a JSON object"},
       {R"({"hidden": []})", R"(expected the key "tensors", but found "hidden")"},
       {R"({"tensors": {}})", R"(a case needs "format": "seqparity/1")"},
       {R"({"tensors": {}} {})", "expected end of input"},
       {"{\"tensors\": {}}\0 more"s, "byte 15 is NUL"},
       {R"({"format": "seqparity/2", "tensors": {}})", "a newer seqparity may read it"},
       {R"({"format": "seqparity/1", "layer": "gur", "tensors": {}})", R"(did you mean "gru"?)"},
       {R"({"format": "seqparity/1", "layer": "gru", "tensors": {}})", "a JSON case needs a dtype"},
       {"{\"a\": " + std::string(100'000, '['), "nested 32 deep"},
       {"\xff\xfe{\0\"\0a\0"s, "UTF-16"},
       {read_file(saved("result.npz")), "a zip archive"},
       {read_file(saved("result/hidden.npy")), "give the folder"},
       {read_file(saved("result.safetensors")), R"(format must be "seqparity/1", but is "pt")"},
       {"\177ELF\2\1\1\0\0\0\0\0"s, "other binary data"},
       {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "a safetensors header may have 100 MB"},
       {with_header(R"({"x": 1})"), "\"x\": expected a JSON object"},
       {with_header(R"({"x": {}})"), "data_offsets is missing"},
       {with_entry("BOOL", "[1]", "[0, 1]", 1), "dtype must be one of F32"},
       {with_entry("F32", "[2]", "[0, 4]", 4), "needs 8 bytes, but data_offsets span 4"},
       {with_entry("F32", "[-1]", "[4, 0]", 4), "shape: expected whole numbers"},
       {with_entry("F32", "[1]", "[4, 8]", 8), "no gap or overlap"},
       {with_entry("F32", "[1]", "[0, 4]", 8), "the tensors take 4 bytes, but the data has 8"},
       {with_entry("F32", "[1e12]", "[0, 4e12]", 8), "the file is truncated"},
       {with_entry("F32", "[0, 4e15, 4e15]", "[0, 0]", 0), "cannot have the shape"}},
      [](const std::string& bytes) { decode_case(bytes, "file"); });
}

TEST(BadCase, MixedTypesAreNotGuessedAt) {
  DocumentView view{.metadata = {{"format", "seqparity/1"}, {"layer", "outer_product"}}};
  Tensors tensors = {{"left", Tensor(DType::float64, {1, 1}, {0.5})},
                     {"right", Tensor(DType::float32, {1, 1})}};
  view.add("", tensors);
  const auto read = [&] { return decode_case(encode_safetensors(view), "file"); };
  EXPECT_THAT(error_of(read), HasSubstr("one real type, but left is float64 and right is float32"));
  view.metadata["dtype"] = "float32";
  EXPECT_TRUE(read().tensors.at("left") == Tensor(DType::float32, {1, 1}, {0.5}));
  tensors["left"].set(0, 0.1);
  EXPECT_THAT(error_of(read), HasSubstr("left is float64, with values that the case's float32 cannot hold"));
}

TEST(BadResult, DoesNotFitItsCase) {
  expect_refusals(
      {{R"({"tensors": {"ouput": [[1, 2]]}})",
        R"(r: outer_product: unknown tensor "ouput"; did you mean "output"?)"},
       {R"({"tensors": {"output": [[1], [2]]}})", "output has 2 rows"},
       {R"({"tensors": {"left": [[1, 2]]}})", "belongs in a case"},
       {R"({"format": "seqparity/1", "layer": "gru", "tensors": {}})", "this result is for \"gru\""}},
      [](const std::string& bytes) { decode_result(bytes, "r", json_case("outer_product", kTwoByOne)); });
  const Scratch scratch;
  EXPECT_THAT(error_of([&] { read_result(scratch.path(), json_case("outer_product", kTwoByOne)); }),
              HasSubstr("the folder has no .npy file"));
}

std::string npy(std::string_view descr, std::string_view shape, const std::string& data) {
  const std::string header = text("{'descr': ", descr, ", 'fortran_order': False, 'shape': ", shape, ", }\n");
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(Npy, IntegersKeepTheirSign) {
  EXPECT_THAT(parse_npy(npy("'>i2'", "(2,)", "\xff\xfe\1\2"), 1000).values(), ElementsAre(-2, 258));
  EXPECT_THAT(parse_npy(npy("'|u1'", "(1,)", "\xff"), 1000).values(), ElementsAre(255));
}

TEST(Npy, Refusals) {
  expect_refusals({{npy("'|O'", "(1,)", ""), "but descr is \"'|O'\""},
                   {npy("'<c8'", "(1,)", "12345678"), "must be float16, float32, float64 or an integer"},
                   {npy("'<V2'", "(1,)", "12"), "save bfloat16 widened"},
                   {npy("[('a', '<f4')]", "(1,)", "1234"), "but descr is"},
                   {npy("'<f4'", "(-1,)", ""), "shape must be a tuple of sizes"},
                   {npy("'<f4'", "(1000000000000,)", "1234"), "the file is truncated"},
                   {npy("'<f4'", "(1,)", "12345"), "expected one array"},
                   {"just some text", "NUMPY signature"}},
                  [](const std::string& bytes) { parse_npy(bytes, 1000); });
}

TEST(Truncation, NoPrefixOfAFileReads) {
  const std::string binary = read_file(saved("gru_float32.safetensors"));
  for (std::size_t size = 2; size < binary.size(); ++size) {
    ASSERT_THAT(error_of([&] { decode_case(binary.substr(0, size), "f"); }),
                size > 2 ? HasSubstr("f: the file is truncated") : HasSubstr("f: "))
        << size;
  }
  const std::string json = read_file(saved("gru.json"));
  for (std::size_t size = 1; size + 1 < json.size(); ++size) {
    ASSERT_THAT(error_of([&] { decode_case(json.substr(0, size), "f"); }), HasSubstr("f: not valid JSON"));
  }
  const std::string array = read_file(saved("result/hidden.npy"));
  for (std::size_t size = 0; size < array.size(); ++size) {
    ASSERT_THAT(error_of([&] { parse_npy(array.substr(0, size), 1000); }), HasSubstr("truncated"));
  }
}

// The files are sparse, and far larger than the memory that reading them would take.
TEST(Limits, ALargeFileIsRefusedBeforeItIsRead) {
  const Scratch scratch;
  const auto sparse = [&](const std::string& name, const std::string& start) {
    write_file(scratch / name, start);
    fs::resize_file(scratch / name, 500'000'000'000);
    return scratch / name;
  };
  EXPECT_THAT(error_of([&] { read_case(sparse("a", "{\"format\": 1"), Index{1} << 60); }),
              HasSubstr("a JSON file may have 256 MB, but this has 500000000000 bytes"));
  EXPECT_THAT(error_of([&] { read_case(sparse("b", with_header("{}")), 1'000'000'000); }),
              HasSubstr("needs about 1 TB of memory, but the limit is 1 GB"));
  sparse("hidden.npy", "\x93NUMPY");
  EXPECT_THAT(error_of([&] { read_result(scratch.path(), json_case("gru", kSmallGru), 1'000'000); }),
              HasSubstr("hidden.npy: the work needs about 1 TB"));
}

TEST(Limits, AreWhereTheyAreSaidToBe) {
  const Scratch scratch;
  // What is inside a limit gets as far as the next check.
  const auto error_for = [&](const std::string& start, Index size) {
    write_file(scratch / "file", start);
    fs::resize_file(scratch / "file", size);
    return error_of([&] { read_case(scratch / "file", 1000); });
  };
  EXPECT_THAT(error_for("{\"format\": 1", 256'000'000), HasSubstr("of memory"));
  EXPECT_THAT(error_for("{\"format\": 1", 256'000'001), HasSubstr("may have 256 MB"));
  EXPECT_THAT(error_for("\x00\xe1\xf5\x05\0\0\0\0{"s, 9), HasSubstr("declares 100000000 bytes, but only 1"));
  EXPECT_THAT(error_for("\x01\xe1\xf5\x05\0\0\0\0{"s, 9), HasSubstr("may have 100 MB"));
  const auto nested = [](int depth) {
    return error_of([&] { decode_case(std::string(depth, '[') + std::string(depth, ']'), "f"); });
  };
  EXPECT_THAT(nested(32), HasSubstr("expected a JSON object"));
  EXPECT_THAT(nested(33), HasSubstr("nested 32 deep"));
}

TEST(Limits, TheDefaultIsAtMostHalfTheMemory) {
  EXPECT_GT(default_memory_limit(), 0);
  EXPECT_LE(default_memory_limit(), ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 2);
}

TEST(Limits, WhatGrowsWhenReadIsCounted) {
  EXPECT_THAT(error_of([] { decode_case(with_entry("U8", "[10000]", "[0, 10000]", 10000), "f", 50'000); }),
              HasSubstr("needs about 90.1 kB"));
  const std::string zeros =
      text(R"({"tensors": {"x": [)", join(std::vector<std::string>(10000, "0"), ","), "]}}");
  EXPECT_THAT(error_of([&] { decode_case(zeros, "f", 50'000); }), HasSubstr("of memory"));
}

}  // namespace
}  // namespace seqparity
