#include "layers/all.h"
#include "reports/outcome_bytes.h"
#include "reports/writers.h"
#include "target.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace seqparity;
  return fuzz_reader(data, size, decode_outcome, [&](const Outcome& outcome) {
    must_hold(encode_outcome(outcome).size() == size);
    Report report;
    record(report, {"backend", &gru_layer()}, outcome);
    to_html(report);
  });
}
