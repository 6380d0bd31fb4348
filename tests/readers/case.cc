#include "formats/files.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  return fuzz_reader(
      data, size, [](std::string_view bytes) { return decode_case(bytes, "case", kFuzzMemoryLimit); },
      [](const Case& subject) {
        const Case again = decode_case(encode_case(subject), "again");
        must_hold(again.tensors == subject.tensors && again.attributes == subject.attributes);
      });
}
