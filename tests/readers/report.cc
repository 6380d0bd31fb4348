#include "reports/merge.h"
#include "reports/writers.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  return fuzz_reader(
      data, size, [](std::string_view bytes) { return merge({{"report", parse_report(bytes, "report")}}); },
      [](const Report& report) {
        const std::string json = to_json(report);
        must_hold(to_json(parse_report(json, "again")) == json);
        for (const auto write : {to_terminal, to_junit, to_markdown, to_html}) {
          must_hold(write(report).find(0x1b) == std::string::npos);
        }
      });
}
