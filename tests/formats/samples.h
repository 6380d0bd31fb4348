#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "core/error.h"
#include "core/text.h"
#include "formats/files.h"

namespace seqparity {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

/// A folder that goes away with the test.
class Scratch {
 public:
  Scratch() {
    std::string name = fs::temp_directory_path() / "seqparity-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw Error("cannot make a scratch folder");
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }
  fs::path operator/(const std::string& name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// The message of the Error that `work` must throw, which must be one line.
template <class Work>
std::string error_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), Not(HasSubstr("\n")));
    return error.what();
  }
  return "no error";
}

/// A file that write_saved.py made.
inline fs::path saved(const std::string& name) {
  return fs::path(SEQPARITY_SOURCE_DIR) / "tests/formats/saved" / name;
}

inline fs::path frozen(const std::string& name) {
  return fs::path(SEQPARITY_SOURCE_DIR) / "tests/fixtures/format1" / name;
}

inline Result read_result(const fs::path& path, const Case& subject,
                          Index memory_limit = default_memory_limit()) {
  return read_results(path, subject, memory_limit).front();
}

/// A float32 case in JSON. `more` is further members, each with its comma.
inline Case json_case(std::string_view layer, std::string_view tensors, std::string_view more = "") {
  return decode_case(text(R"({"format": "seqparity/1", "dtype": "float32", "layer": ")", layer, "\", ", more,
                          R"("tensors": {)", tensors, "}}"),
                     "case.json");
}

inline constexpr std::string_view kTwoByOne = R"("left": [[1, 2]], "right": [[3]])";

/// Distinct values, most of which need every digit of the type.
inline Tensor sample_tensor(DType dtype, const Shape& shape, int salt = 0) {
  Tensor tensor(dtype, shape);
  for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<double>(i - 3 + salt) / 7);
  return tensor;
}

/// Every input and upstream gradient of the layer, with a width of 2, on three sequences.
inline Case sample_case(const Layer& layer, DType dtype, Index rows = 3) {
  Case subject(layer, dtype);
  Sizes sizes = layer.sizes_from(subject.attributes);
  for (const char symbol : std::string_view("DMKV")) sizes[symbol] = 2;
  for (const char symbol : std::string_view("TLRB"))
    sizes[symbol] = sizes.known(symbol) ? sizes[symbol] : rows;
  sizes['N'] = 3;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.returned() || spec.content == Content::input_weight || spec.name == layer.stream_state) continue;
    if (spec.extra || !subject.allows(spec)) continue;
    subject.tensors[spec.name] = spec.integer()
                                     ? Tensor::of_indices({0, rows / 3, rows / 3, rows})
                                     : sample_tensor(type_of(spec, dtype), layer.shape_of(spec, sizes),
                                                     static_cast<int>(subject.tensors.size()));
  }
  return subject;
}

inline Result sample_result(const Case& subject) {
  Result result;
  for (const std::string& name : subject.wanted_names()) {
    const TensorSpec& spec = subject.layer->tensor(name);
    result[name] = spec.integer() ? Tensor::of_indices(offsets_of(subject, spec))
                                  : sample_tensor(type_of(spec, subject.dtype),
                                                  subject.layer->shape_of(spec, validate(subject)));
  }
  return result;
}

}  // namespace seqparity
