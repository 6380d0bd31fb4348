#include "oracle/contract.h"

#include <charconv>
#include <cmath>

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
  if (name == int8_dynamic().name) return int8_dynamic();
  known.push_back(int8_dynamic().name);
  throw Error(unknown_name("contract", name, known));
}

/// Such as 1e-5 or 2^-16. Zero unless it is a number between 0 and 1.
double fraction_in(std::string_view typed) {
  const bool is_power = typed.starts_with("2^");
  const char* end = typed.data() + typed.size();
  double number = 0;
  if (std::from_chars(typed.data() + (is_power ? 2 : 0), end, number).ptr != end) return 0;
  if (is_power) number = std::exp2(number);
  return number > 0 && number < 1 ? number : 0;
}

/// False if the contract has no such option.
bool apply_option(const std::string& option, Contract& contract) {
  const std::size_t equals = option.find('=');
  const std::string key = option.substr(0, equals);
  const double error = fraction_in(option.substr(equals + 1));
  if ((key == "act" || key == "grid") && error > 0) {
    (key == "act" ? contract.act : contract.grid) = error;
    contract.coarsest = std::clamp(1000 * error, contract.coarsest, oracle::kBlindResolution);
    return true;
  }
  if (key == "chunk") {
    const char* end = option.data() + option.size();
    return std::from_chars(&option[equals + 1], end, contract.chunk).ptr == end && contract.chunk > 0;
  }
  if (contract.levels == 0) return false;
  if (option == "bits=8") contract.levels = 255;
  if (option == "weights=exact") contract.exact_weights = true;
  return option == "bits=8" || option == "weights=exact";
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

const Contract& int8_dynamic() {
  static const Contract contract = [] {
    Contract quantised = standard_contracts().front();
    quantised.name = "int8-dynamic";
    quantised.coarsest = oracle::kBlindResolution;
    quantised.levels = 127;  // PyTorch uses only 7 bits, so that 16-bit sums of pairs cannot saturate.
    return quantised;
  }();
  return contract;
}

Contract parse_contract(std::string_view name) {
  const std::string typed = lower_case(name);
  const std::string base = typed.substr(0, typed.find(':'));
  const std::string options = typed.substr(base.size());
  Contract contract = standard_contract(base);
  bool valid = !options.ends_with(':');
  for (const std::string& option : split(options, ':')) valid = valid && apply_option(option, contract);
  if (!valid) {
    throw Error(
        text("contract ", in_quotes(name), " must read ", contract.name,
             ":act=E, with the absolute error E of sigmoid and tanh between 0 and 1, or :grid=G, with the "
             "step G of a fixed-point state, such as 2^-16, or :chunk=C, with the most steps C that it takes "
             "at once",
             contract.levels > 0 ? ", or :bits=8 or :weights=exact" : ""));
  }
  contract.name += options;
  return contract;
}

Contract contract_for(const Case& subject, std::string_view declared) {
  if (!subject.contract.empty()) declared = subject.contract;
  Contract contract = parse_contract(declared.empty() ? name_of(subject.dtype) : declared);
  const Layer& layer = *subject.layer;
  if (contract.chunk > 0 && layer.chunk_equations == nullptr)
    throw Error(text("contract ", contract.name, ": ", layer.name, " has no chunked form, so drop chunk"));
  if (layer.hides_state() && (contract.grid > 0 || contract.levels > 0))
    throw Error(text("contract ", contract.name, ": ", layer.name, " has no bound for fixed point or int8"));
  return contract;
}

}  // namespace seqparity
