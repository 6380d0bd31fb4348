// seqparity._native, as _native.pyi describes it. Reports cross as JSON.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/conventions.h"
#include "formats/files.h"
#include "harness/adapters/backends.h"
#include "harness/adapters/plugin.h"
#include "harness/commands/campaign.h"
#include "harness/commands/gate.h"
#include "harness/commands/rows.h"
#include "harness/commands/single_case.h"
#include "kernel.h"
#include "module_layer.h"
#include "oracle/contract.h"
#include "oracle/truth.h"
#include "reports/writers.h"
#include "values.h"

namespace seqparity::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string message = error.what();
    // A message may quote bytes from a file.
    const nb::object decoded =
        nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
    PyErr_SetObject(nb::module_::import_("seqparity._errors").attr("Error").ptr(), decoded.ptr());
  }
}

std::string new_report(const std::string& command, std::optional<std::uint64_t> seed, bool strict,
                       const std::string& waivers) {
  Report report = start_report(command, seed);
  report.strict = strict;
  if (!waivers.empty()) report.waivers = parse_waivers(read_file(waivers), waivers);
  return to_json(report);
}

std::string render(const std::string& json, const std::string& format) {
  static const std::map<std::string, std::string (*)(const Report&)> writers = {{"json", to_json},
                                                                                {"terminal", to_terminal},
                                                                                {"html", to_html},
                                                                                {"junit", to_junit},
                                                                                {"markdown", to_markdown}};
  return writers.at(format)(parse_report(json, "report"));
}

/// A built-in backend or a plug-in, in workers.
Candidate candidate_named(const std::string& name, const std::string& program) {
  return {is_plugin_path(name) ? describe_plugin(name, program, Settings().timeout) : find_backend(name),
          program};
}

nb::tuple run(nb::handle plain, const std::string& backend, const std::string& program) {
  const Case subject = case_from_python(plain);
  Report report = start_report("run");
  std::optional<Result> result;
  {
    const nb::gil_scoped_release released;
    if (lower_case(backend) == "oracle") {
      Settings().require_memory(truth_memory(subject));
      result = confirmed_truth(subject);
      if (!result)
        report.undecided.emplace_back("50 and 100 digits disagree: the case amplifies rounding too much");
    } else {
      const bool trusted = contains(built_in_backends(), lower_case(backend));
      result = run_case(candidate_named(backend, trusted ? "" : program), subject, {}, report);
    }
  }
  return nb::make_tuple(result ? nb::object(result_to_python(subject, *result)) : nb::none(),
                        to_json(report));
}

std::string judge_plain(const std::string& json, nb::handle plain, nb::handle result, bool forward_only,
                        const std::string& name, const nb::callable& progress) {
  const Case subject = case_from_python(plain);
  std::vector<Result> readings = results_from_python(subject, result);
  const nb::gil_scoped_release released;
  Report report = parse_report(json, "report");
  Settings settings{.jobs = static_cast<int>(this_machine().cores)};
  settings.progress = [&, last = Index{-1}](const std::string& /*source*/, Index percent,
                                            Index /*total*/) mutable {
    if (std::exchange(last, percent) == percent) return;
    const nb::gil_scoped_acquire acquired;
    progress(percent);
  };
  judge_result(subject, std::move(readings), forward_only, name, settings, report);
  return to_json(report);
}

/// A failure that Python found in an ONNX node, with any waiver for it.
std::string add_finding(const std::string& json, const nb::dict& fields) {
  const auto word = [&](const char* key) { return nb::cast<std::string>(fields[key]); };
  Report report = parse_report(json, "report");
  const RowKey key{word("backend"), &layer_named(word("layer")), parse_dtype(word("dtype")),
                   word("contract")};
  start_row(report, key, {Convention::onnx, Layout::time_major}, nullptr);
  const std::string property = property_named(word("property"));
  record(report, key,
         {.properties = {{property, false}},
          .findings = {{.property = property,
                        .message = word("message"),
                        .explanation = word("explanation"),
                        .diagnosis = word("diagnosis"),
                        .site = word("site")}}});
  // No case was run for it.
  --row_of(report, key).cases;
  return to_json(report);
}

Settings settings_from(const nb::dict& options) {
  Settings settings{.seed = nb::cast<std::uint64_t>(options["seed"]),
                    .quick = nb::cast<bool>(options["quick"]),
                    .threads = nb::cast<int>(options["threads"]),
                    .timeout = nb::cast<double>(options["timeout"]),
                    .output = nb::cast<std::string>(options["output"])};
  for (const nb::handle name : nb::object(options["layers"]))
    settings.layers.push_back(&layer_named(nb::cast<std::string>(name)));
  if (!options["weights"].is_none()) settings.fix_weights(case_from_python(options["weights"]));
  settings.progress = [](const std::string& /*backend*/, Index /*done*/, Index /*total*/) {
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  return settings;
}

/// What to do with the candidate.
std::function<void(const Candidate&, const Settings&, Report&)> work_from(const nb::dict& options) {
  if (options.contains("case")) {
    return [subject = case_from_python(options["case"])](const Candidate& c, const Settings& s, Report& r) {
      replay(c, subject, s, r);
    };
  }
  if (!options.contains("cases"))
    return [](const Candidate& c, const Settings& s, Report& r) { check(c, s, r); };
  const Campaign campaign{nb::cast<double>(options["seconds"]), nb::cast<Index>(options["cases"]),
                          nb::cast<Index>(options["shard"]), nb::cast<Index>(options["shards"])};
  return [campaign](const Candidate& c, const Settings& s, Report& r) {
    r.shards = {campaign.shards, {campaign.shard}};
    fuzz_backend(c, s, campaign, r);
  };
}

nb::tuple examine(const std::string& json, nb::handle kernel, const nb::dict& options) {
  Report report = parse_report(json, "report");
  const Settings settings = settings_from(options);
  const auto work = work_from(options);
  nb::object interruption = nb::none();
  try {
    if (nb::isinstance<nb::str>(kernel)) {
      const Candidate candidate =
          candidate_named(nb::cast<std::string>(kernel), nb::cast<std::string>(options["program"]));
      const nb::gil_scoped_release released;
      work(candidate, settings, report);
    } else {
      try {
        work({backend_for(kernel)}, settings, report);
      } catch (Escaped& escaped) {
        throw std::move(escaped.error);
      }
    }
    require_layers(report, settings);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_KeyboardInterrupt)) throw;
    interruption = nb::borrow(error.value());
    report.undecided.emplace_back("interrupted");
  }
  return nb::make_tuple(to_json(report), interruption);
}

nb::tuple translate(nb::handle plain, nb::handle result, const std::string& convention,
                    const std::string& layout) {
  Case subject = case_from_python(plain);
  const Result ours = result.is_none() ? Result() : results_from_python(subject, result).front();
  subject.data_format = {parse_convention(convention), parse_layout(layout)};
  require_convention(*subject.layer, subject.data_format.convention);
  return nb::make_tuple(describe(subject), result_to_python(subject, ours));
}

}  // namespace
}  // namespace seqparity::python

NB_MODULE(_native, module) {
  using namespace seqparity;
  using namespace seqparity::python;
  nb::register_exception_translator(translate_error);
  module.attr("version") = SEQPARITY_VERSION;

  module.def("describe_case", [](nb::handle plain) { return describe(case_from_python(plain)); });
  module.def("read_case", [](const std::string& path) { return describe(read_case(path)); });
  module.def("write_case",
             [](const std::string& path, nb::handle plain) { write_case(path, case_from_python(plain)); });
  module.def("read_expected", [](const std::string& path) { return to_python(read_golden(path).expected); });
  module.def("translate", translate, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("contract_name", [](const std::string& typed) { return parse_contract(typed).name; });

  module.def("new_report", new_report, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("render", render);
  module.def("write_text", [](const std::string& path, const std::string& all) { write_file(path, all); });

  module.def("run", run);
  module.def("judge", judge_plain);
  module.def("add_finding", add_finding);
  module.def("examine", examine);
  define_module_layer(module);
}
