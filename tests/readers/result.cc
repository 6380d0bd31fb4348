#include "formats/files.h"
#include "layers/all.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  // The shapes are those of the results in tests/formats/saved, which seed this.
  static const Case subject = [] {
    Case made(gru_layer(), DType::float32);
    made.tensors = {{"offsets", Tensor::of_indices({0, 2, 2, 3})},
                    {"input", Tensor(made.dtype, {3, 6})},
                    {"gate_weight", Tensor(made.dtype, {2, 4})},
                    {"state_weight", Tensor(made.dtype, {2, 2})}};
    return made;
  }();
  return fuzz_reader(
      data, size,
      [](std::string_view bytes) { return decode_result(bytes, "result", subject, kFuzzMemoryLimit); },
      [](const Result& result) { validate(subject, result); });
}
