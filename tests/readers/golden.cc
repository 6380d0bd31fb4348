#include "formats/files.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  return fuzz_reader(
      data, size, [](std::string_view bytes) { return decode_golden(bytes, "golden", kFuzzMemoryLimit); },
      [](const Golden& golden) {
        must_hold(decode_golden(encode_golden(golden), "again").bounds == golden.bounds);
      });
}
