#include "formats/npy.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  return fuzz_reader(
      data, size, [](std::string_view bytes) { return parse_npy(bytes, kFuzzMemoryLimit); },
      [&](const Tensor& tensor) { must_hold(tensor.values().size() <= size); });
}
