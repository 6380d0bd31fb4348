#include "oracle/contract.h"

#include <charconv>

#include "core/error.h"
#include "core/text.h"
#include "oracle/resolution.h"

namespace seqparity {
namespace {

const Contract& standard_contract(const std::string& name) {
  std::vector<std::string> known;
  for (const Contract& contract : standard_contracts()) {
    if (contract.name == name || (contract.narrow() && contract.name + "-fused" == name)) return contract;
    known.push_back(contract.name);
  }
  throw Error(unknown_name("contract", name, known));
}

}  // namespace

const std::vector<Contract>& standard_contracts() {
  // acc is 2^-23 wherever the hardware may truncate. float64's `huge` leaves the judge, which works in double
  // too, room to multiply two values.
  constexpr double kAct = 16 * 0x1p-24;
  static const std::vector<Contract> contracts = {
      {"float32", DType::float32, 0x1p-24, 0x1p-24, 0, kAct, 0x1p-126, 0x1p127, 1e-2},
      {"float64", DType::float64, 0x1p-53, 0x1p-53, 0, 16 * 0x1p-53, 0x1p-1022, 0x1p500, 1e-8},
      {"tf32", DType::float32, 0x1p-23, 0x1p-24, 0x1p-10, kAct, 0x1p-126, 0x1p127, 0.25},
      {"float16", DType::float16, 0x1p-23, 0x1p-11, 0, kAct, 0x1p-25, 65504, 0.125},
      {"float16-eager", DType::float16, 0x1p-23, 0x1p-11, 0, kAct, 0x1p-25, 65504, 0.25, false},
      {"bfloat16", DType::bfloat16, 0x1p-23, 0x1p-8, 0, kAct, 0x1p-126, 0x1p127, 0.25},
      {"bfloat16-eager", DType::bfloat16, 0x1p-23, 0x1p-8, 0, kAct, 0x1p-126, 0x1p127, 0.25, false},
  };
  return contracts;
}

Contract parse_contract(std::string_view name) {
  const std::string typed = lower_case(name);
  const std::size_t colon = typed.find(':');
  Contract contract = standard_contract(typed.substr(0, colon));
  if (colon == std::string::npos) return contract;

  constexpr std::string_view kKey = ":act=";
  const char* end = typed.data() + typed.size();
  double act = 0;
  if (typed.compare(colon, kKey.size(), kKey) != 0 ||
      std::from_chars(typed.data() + colon + kKey.size(), end, act).ptr != end || !(act > 0 && act < 1)) {
    throw Error(text("contract ", in_quotes(name), " must read ", contract.name,
                     ":act=E, with the absolute error E of sigmoid and tanh between 0 and 1"));
  }
  contract.act = act;
  contract.coarsest = std::clamp(1000 * act, contract.coarsest, oracle::kBlindResolution);
  contract.name += typed.substr(colon);
  return contract;
}

Contract contract_for(const Case& subject, std::string_view declared) {
  if (!subject.contract.empty()) return parse_contract(subject.contract);
  return parse_contract(declared.empty() ? name_of(subject.dtype) : declared);
}

}  // namespace seqparity
