#include "reports/waivers.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  return fuzz_reader(
      data, size, [](std::string_view bytes) { return parse_waivers(bytes, "waivers"); },
      [](const Waivers& waivers) {
        for (const Waiver& waiver : waivers) {
          must_hold(property_names().contains(waiver.property) && !waiver.reason.empty());
        }
      });
}
