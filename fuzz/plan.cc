#include "fuzz/plan.h"

#include <algorithm>

#include "cases/backend.h"
#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/size_sweep.h"
#include "fuzz/values.h"
#include "layers/network.h"

namespace seqparity::fuzz {
namespace {

using Classes = std::map<std::string, std::string>;

/// From here on, a case is dear unless it has few rows.
constexpr Index kWide = 100;

/// Completes a request so that the case is worth running and not too costly.
CaseRequest completed(const Layer& layer, DType dtype, CaseRequest request, Random& random) {
  Classes& classes = request.classes;
  const auto is = [&](const char* family, std::initializer_list<const char*> members) {
    return classes.contains(family) && contains(members, classes[family]);
  };
  const auto usual_functions = [&] {
    if (layer.recurrent) prefer_default_activations(layer, request);
  };
  const bool has_offsets = layer.tensors.front().integer();

  if (is("data", {"chaotic", "long_memory"})) {
    classes.insert({{"layout", "over_1000_steps"}, {"width", "24"}, {"upstream", "all"}});
  }
  if (is("data", {"open_gates"})) classes.emplace("layout", "over_256_steps");
  if (is("data", {"sweep"})) classes.insert({{"layout", "over_16_sequences"}, {"width", "33"}});
  if (is("data", {"sweep", "landmarks", "huge", "large_state"}) && !random.one_in(3)) usual_functions();
  if (is("data", {"large_state"})) classes.insert({{"h0", "random"}, {"c0", "random"}});
  if (is("layout", {"over_20000_rows"})) {
    // The more columns, the fewer terms in each sum. In float64, one lost row shows among any number of them.
    classes.insert({{"data", "one_live_column"},
                    {"width", dtype == DType::float64 ? "3" : "12"},
                    {"upstream", "all"},
                    {"wanted", "default"}});
  }
  if (is("layout", {"over_65536_rows"})) classes.emplace("data", layer.recurrent ? "sparse" : "ordinary");
  if (is("layout", {"over_65536_rows", "over_4096_sequences"}))
    classes.insert({{"width", "2"}, {"upstream", "all"}});
  if (classes.contains("width") && width_in(classes["width"]) >= kWide) {
    classes.emplace("layout",
                    has_offsets ? random.pick<std::string>({"unsorted", "empty_middle", "ties"}) : "several");
    classes.emplace("input_weight", random.one_in(6) ? "random" : "absent");
  }
  if (classes.contains("layout") && !is("layout", {"no_sequences", "all_empty", "single_steps"}))
    usual_functions();
  if (classes.contains("state_bias")) classes.emplace("linear_before_reset", "true");
  return request;
}

/// The request that makes an experiment worth running.
CaseRequest experiment(const Layer& layer, const std::string& property, Random& random) {
  CaseRequest request{.property = property};
  Classes& classes = request.classes;
  if (property == "truth" || property == "finite_differences") {
    request.contractive = true;
    request.lengths.resize(random.between(2, 3));
    for (Index& length : request.lengths) length = random.between(1, 3);
    classes["width"] = text(random.between(2, 5));
    classes["wanted"] = property == "truth" ? "everything" : "default";
    classes["upstream"] = "all";
  } else if (property == "dropout") {
    request.lengths = {3, 2, 3};
    classes = {{"width", "4"}, {"wanted", "default"}, {"upstream", "all"}};
    prefer_default_activations(layer, request);
  } else if (property == "drift") {
    request.lengths.assign(16, 1000);
    classes = {{"data", "long_memory"}, {"width", "8"},         {"upstream", "all"},  {"wanted", "default"},
               {"accumulate", "false"}, {"peephole", "absent"}, {"schedule", "batch"}};
  } else if (property == "backward_twice" || property == "gradient_subsets" ||
             property == name_of(Claim::inference)) {
    classes["wanted"] = "everything";
    classes["upstream"] = "all";
  } else if (property == name_of(Claim::threads) && random.one_in(2)) {
    // Kernels keep small work on one thread.
    classes["layout"] = "over_16_sequences";
    classes["width"] = layer.recurrent ? random.pick<std::string>({"33", "64", "65"}) : "129";
  } else if (property == name_of(Claim::batch) && random.one_in(2)) {
    classes["layout"] = "over_16_sequences";
    classes["width"] = random.pick<std::string>({"17", "33"});
  }
  return request;
}

std::vector<std::string> experiments(const Layer& layer, DType dtype) {
  std::vector<std::string> names = {
      "isolation",      "nan_propagation",  "repeated_calls", "weights_in_place",
      "backward_twice", "gradient_subsets", "truth"};
  for (const Claim claim : {Claim::threads, Claim::batch, Claim::inference})
    names.emplace_back(name_of(claim));
  if (layer.recurrent) names.emplace_back(name_of(Claim::chunks));
  if (dtype == DType::float64) names.emplace_back("finite_differences");
  return names;
}

bool is_costly(const std::string& family, const std::string& member) {
  for (const LayoutClass& layout : layout_classes()) {
    if (family == "layout" && layout.name == member) return layout.costly;
  }
  return family == "width" ? width_in(member) >= kWide
                           : contains(std::vector{"chaotic", "long_memory", "open_gates"}, member);
}

/// The classes of a network of two to four layers, or of one in both directions.
Classes drawn_stack(Random& random) {
  const auto depth = random.pick<Index>({1, 2, 2, 2, 3, 3, 4});
  return {{"num_layers", text(depth)}, {"bidirectional", depth == 1 || random.one_in(2) ? "true" : "false"}};
}

class Planner {
 public:
  Planner(const Layer& layer, DType dtype, std::uint64_t seed, bool quick)
      : layer_(layer),
        dtype_(dtype),
        quick_(quick),
        random_(derived_seed(derived_seed(seed, layer.name), name_of(dtype))) {}

  std::vector<Recipe> run() && {
    const auto add_sizes = [&] {
      for (CaseRequest& request : size_sweep(layer_, quick_, random_)) add(std::move(request));
    };
    add_attribute_combinations();
    add_classes(false);
    // Most faults of a chunked kernel are about lengths.
    if (layer_.chunk_equations != nullptr) add_sizes();
    add_activations_on_hard_values();
    add_zeros_and_specials();
    for (const std::string& property : experiments(layer_, dtype_)) {
      const int repeats = property == "truth" ? 24 : quick_ ? 3 : 10;
      for (int i = 0; i < repeats; ++i) add(experiment(layer_, property, random_));
    }
    add_classes(true);
    if (layer_.chunk_equations == nullptr) add_sizes();
    add_wide_subsets();
    if (has_memory_gate(layer_)) add(experiment(layer_, "drift", random_));
    return std::move(*this).essential();
  }

  std::vector<Recipe> essential(const Limits& limits = {}) && {
    add_essential(limits.extra_inputs, {});
    if (limits.takes_networks()) add_essential(limits.extra_inputs, smallest_stack());
    return std::move(plan_);
  }

  std::vector<Recipe> networks(const Limits& limits) && {
    add_essential(limits.extra_inputs, smallest_stack());
    const auto add_stacked = [&](CaseRequest request) {
      request.classes.merge(drawn_stack(random_));
      add(std::move(request));
    };
    std::vector<std::string> depths = limits.values_of(layer_.attribute("num_layers"));
    if (std::ssize(depths) == kMostLayers) depths.resize(4);
    for (const std::string& depth : depths) {
      for (const char* both : {"false", "true"}) {
        CaseRequest request{with_optional_inputs(
            {{"num_layers", depth}, {"bidirectional", both}, {"upstream", "all"}, {"wanted", "default"}},
            "random")};
        request.lengths = layout_named("unsorted").draw(random_);
        prefer_default_activations(layer_, request);
        add(request);
      }
    }
    for (const auto& [family, members] : families_of(layer_)) {
      for (const std::string& member : members) {
        const bool telling = family == "layout" || family == "upstream";
        if (!is_costly(family, member) && (telling || random_.one_in(quick_ ? 8 : 2)))
          add_stacked({{{family, member}}});
      }
    }
    add_stacked({.classes = {{"width", "16"},
                             {"upstream", "all"},
                             {"activation", "tanh"},
                             {"gate_activation", "sigmoid"},
                             {"state_activation", "tanh"}},
                 .lengths = {40, 70, 3}});
    for (int i = 0; i < (quick_ ? 2 : 8); ++i) add_stacked({.extras = true});
    for (const std::string& property : experiments(layer_, dtype_)) {
      for (int i = 0; i < (quick_ ? 1 : 2); ++i) add_stacked(experiment(layer_, property, random_));
    }
    for (int i = 0; i < (quick_ ? 4 : 8) && limits.attributes.contains("dropout"); ++i) {
      CaseRequest request = experiment(layer_, "dropout", random_);
      request.classes.insert(
          {{"num_layers", i % 4 == 3 ? "3" : "2"}, {"bidirectional", i % 2 == 0 ? "false" : "true"}});
      add(request);
    }
    return std::move(plan_);
  }

  void add_essential(const std::vector<std::string>& extra_inputs, Classes usual) {
    usual.insert({{"upstream", "all"}, {"wanted", "everything"}, {"accumulate", "false"}, {"width", "5"}});
    for (const AttributeSpec& spec : layer_.attributes) usual[spec.name] = spec.default_value();
    const auto add_with = [&](Classes classes, const std::string& presence, const Lengths& lengths) {
      classes.merge(with_optional_inputs(usual, presence));
      CaseRequest request{.classes = classes, .lengths = lengths, .alike_sides = true};
      for (const char symbol : layer_.width_symbols().substr(1)) request.widths[symbol] = 3;
      add(request);
    };
    add_with({}, "random", {2, 3, 1, 2});
    // Tensors that exist only in some cases.
    for (const TensorSpec& spec : layer_.tensors) {
      if (spec.role != Role::input) continue;
      if (spec.content == Content::input_weight && !usual.contains("num_layers"))
        add_with({{spec.name, "permutation"}}, "random", {2, 2});
      if (spec.name == layer_.stream_state) add_with({{spec.name, "random"}}, "random", {2, 2});
      if (!spec.only_with.empty()) add_with({{spec.only_with, "true"}}, "random", {2, 2});
    }
    for (const std::string& name : extra_inputs) add_with({{name, "random"}}, "random", {2, 2});
    // For a kernel that declines optional inputs or ragged batches.
    add_with({{"wanted", "default"}}, "absent", {3, 3});
  }

  std::vector<Recipe> extras(const Families& families) && {
    for (const auto& [family, members] : families) {
      for (const std::string& member : members) add_extra(family, member);
    }
    // Together, and in every experiment.
    for (int i = 0; i < (quick_ ? 8 : 48); ++i) add({.extras = true});
    for (const std::string& property : experiments(layer_, dtype_)) {
      for (int i = 0; i < (quick_ ? 1 : 3); ++i) {
        CaseRequest request = experiment(layer_, property, random_);
        request.extras = true;
        add(request);
      }
    }
    return std::move(plan_);
  }

 private:
  static Classes smallest_stack() { return {{"num_layers", "2"}, {"bidirectional", "true"}}; }

  void add_extra(const std::string& family, const std::string& member) {
    const auto add_with = [&](const std::string& data, Index columns, Lengths lengths) {
      CaseRequest request{with_optional_inputs({{family, member},
                                                {"data", data},
                                                {"width", text(columns)},
                                                {"upstream", "all"},
                                                {"wanted", "everything"}},
                                               "random")};
      request.lengths = std::move(lengths);
      prefer_default_activations(layer_, request);
      add(request);
    };
    const Index width = random_.between(3, 9);
    add_with("ordinary", width, layout_named("unsorted").draw(random_));
    add_with("sweep", 17, Lengths(6, 2));
    if (quick_) return;
    for (const char* data : {"kinks", "landmarks", "huge", "special"}) add_with(data, 17, Lengths(6, 2));
    add_with("ordinary", 65, {2, 1});
    add_with("ordinary", 2, layout_named("one_long").draw(random_));
    // An input brings products of its own, with their own tiles.
    if (layer_.find_tensor(family) == nullptr) return;
    for (CaseRequest& request : size_sweep(layer_, false, random_)) {
      request.classes[family] = member;
      if (request.classes["wanted"] != "inference" && random_.one_in(2)) add(std::move(request));
    }
  }

  void add(CaseRequest request) {
    request = completed(layer_, dtype_, std::move(request), random_);
    plan_.push_back({&layer_, dtype_, std::move(request), random_.bits()});
  }

  Classes with_optional_inputs(Classes classes, const std::string& presence) const {
    for (const TensorSpec& spec : layer_.tensors) {
      const bool plain = spec.content == Content::input_weight || spec.name == layer_.stream_state;
      if (spec.role == Role::input && spec.optional && !spec.extra)
        classes[spec.name] = plain ? "absent" : presence;
    }
    return classes;
  }

  /// Every combination of attributes, with all tensors in play and then as chance has it.
  void add_attribute_combinations() {
    std::vector<Classes> combinations(1);
    for (const AttributeSpec& spec : layer_.attributes) {
      std::vector<Classes> extended;
      for (Classes classes : combinations) {
        for (const std::string& choice : spec.choices) {
          classes[spec.name] = choice;
          extended.push_back(classes);
        }
      }
      combinations = std::move(extended);
    }
    random_.shuffle(combinations);
    if (quick_) combinations.resize(std::min<std::size_t>(combinations.size(), 16));

    for (Classes classes : combinations) {
      classes.insert({{"upstream", "all"}, {"wanted", "everything"}, {"width", text(random_.between(3, 9))}});
      CaseRequest request{with_optional_inputs(classes, "random")};
      request.lengths = layout_named("unsorted").draw(random_);
      add(request);
    }
    for (std::size_t i = 0; i < (quick_ ? 16 : std::max<std::size_t>(combinations.size(), 48)); ++i)
      add({combinations[i % combinations.size()]});
    for (int i = 0; i < (quick_ ? 8 : 32); ++i) add({});
    // Beyond the most threads that a GPU block has.
    for (int i = 0; i < 4 && layer_.attributes.empty(); ++i)
      add({{{"width", "1025"}, {"upstream", "all"}, {"layout", "several"}}});
  }

  void add_classes(bool costly) {
    for (const auto& [family, members] : families_of(layer_)) {
      for (const std::string& member : members) {
        if (is_costly(family, member) != costly) continue;
        // A class that only inference has seen says nothing about backward, so the first case sees all.
        CaseRequest full{{{family, member}}};
        if (family != "wanted" && family != layer_.stream_state)
          full.classes.insert({{"wanted", "everything"}, {"upstream", "all"}});
        if (family == "width" && costly && layer_.recurrent) full.classes["data"] = "sparse";
        add(full);
        const bool dear =
            member == "513" || (family == "layout" && member.ends_with("rows")) || member == "long_memory";
        for (int i = 0; i < (quick_ || dear ? 0 : costly ? 1 : 2); ++i) add({{{family, member}}});
      }
    }
  }

  /// Each function in each place, where approximations switch, clamp, overflow or have a kink.
  void add_activations_on_hard_values() {
    for (const AttributeSpec& spec : layer_.attributes) {
      if (spec.kind != AttributeSpec::Kind::activation) continue;
      for (const std::string& function : spec.choices) {
        for (const char* kind : {"kinks", "landmarks", "sweep", "huge", "special", "shifted"}) {
          CaseRequest request{{{spec.name, function},
                               {"data", kind},
                               {"upstream", "all"},
                               {"wanted", "everything"},
                               {"width", "17"}}};
          request.lengths.assign(12, 2);
          add(request);
        }
        // A bias turns a subnormal into an ordinary value, and a peephole hands a NaN on by itself.
        for (const char* kind : {"special", "subnormal", "masked"}) {
          if (quick_ || (layer_.recurrent && kind != std::string("special"))) continue;
          CaseRequest bare{with_optional_inputs(
              {{spec.name, function}, {"data", kind}, {"width", "17"}, {"wanted", "default"}}, "absent")};
          bare.lengths.assign(layer_.recurrent ? 24 : 12, 1);
          add(bare);
        }
        // Each function has its own unrolled loop, and a softmax its own reduction.
        const Classes all = {{spec.name, function}, {"upstream", "all"}, {"wanted", "everything"}};
        CaseRequest wide{all};
        wide.classes["width"] = layer_.recurrent ? "65" : "1025";
        wide.lengths = {2, 1};
        add(wide);
        wide.classes["data"] = "landmarks";
        add(wide);
        CaseRequest tall{all};
        tall.classes["width"] = "3";
        tall.lengths = {2, 1030};
        if (layer_.recurrent || !layer_.tensors.front().integer()) continue;
        add(tall);
        if (quick_ || !function.ends_with("softmax")) continue;
        wide.classes["width"] = "4100";
        tall.lengths = {2, 4100};
        for (const char* kind : {"ordinary", "spikes"}) {
          CaseRequest& reduced = function == "softmax" ? wide : tall;
          reduced.classes["data"] = kind;
          add(reduced);
        }
      }
    }
  }

  /// Shortcuts for zeros go wrong beside other rows, another upstream gradient or a NaN.
  void add_zeros_and_specials() {
    for (const std::string& upstream : families_of(layer_).at("upstream")) {
      for (int i = 0; i < (quick_ ? 1 : 3); ++i) {
        CaseRequest request{with_optional_inputs(
            {{"data", "zero_rows"}, {"upstream", upstream}, {"wanted", "everything"}}, "random")};
        request.lengths = {3, 5, 2, 4, 3};
        add(request);
      }
    }
    for (int i = 0; i < (quick_ ? 1 : 4) && layer_.attributes.empty(); ++i) {
      add({.classes = {{"data", "special"}},
           .lengths = Lengths(24, 1),
           .widths = {{layer_.width_symbols().front(), 17}, {layer_.width_symbols().back(), 19}}});
    }
  }

  /// Blocked kernels may have a path of their own for each subset of gradients.
  void add_wide_subsets() {
    for (const char* accumulate : {"true", "false"}) {
      CaseRequest request = experiment(layer_, "gradient_subsets", random_);
      request.classes = with_optional_inputs(request.classes, "random");
      request.classes.insert({{"accumulate", accumulate}, {"width", "128"}});
      if (layer_.recurrent) request.classes["data"] = "sparse";
      request.lengths = {2, 1};
      if (!quick_) add(request);
    }
  }

  static const LayoutClass& layout_named(std::string_view name) {
    return *std::find_if(layout_classes().begin(), layout_classes().end(),
                         [&](const LayoutClass& layout) { return layout.name == name; });
  }

  const Layer& layer_;
  DType dtype_;
  bool quick_;
  Random random_;
  std::vector<Recipe> plan_;
};

}  // namespace

Case Recipe::draw() const {
  Random random(seed);
  return generate(*layer, dtype, request, random);
}

std::vector<Recipe> essential_plan(const Layer& layer, DType dtype, const Limits& limits,
                                   std::uint64_t seed) {
  return Planner(layer, dtype, seed, true).essential(limits);
}

std::vector<Recipe> gate_plan(const Layer& layer, DType dtype, std::uint64_t seed, bool quick) {
  return Planner(layer, dtype, seed, quick).run();
}

std::vector<Recipe> extras_plan(const Layer& layer, DType dtype, const Limits& limits, std::uint64_t seed,
                                bool quick) {
  const Families families = extra_families(layer, limits);
  if (families.empty()) return {};
  return Planner(layer, dtype, derived_seed(seed, "extras"), quick).extras(families);
}

std::vector<Recipe> network_plan(const Layer& layer, DType dtype, const Limits& limits, std::uint64_t seed,
                                 bool quick) {
  if (!limits.takes_networks()) return {};
  return Planner(layer, dtype, derived_seed(seed, "networks"), quick).networks(limits);
}

Recipe fuzz_recipe(const Layer& layer, DType dtype, std::uint64_t seed, const std::string& aim,
                   const Limits& limits) {
  Random random(seed);
  CaseRequest request;
  if (!aim.empty()) {
    const std::vector<std::string> parts = split(aim, ':');
    request.classes[parts.at(0)] = parts.at(1);
  } else if (random.one_in(16)) {
    const std::vector<CaseRequest> sweep = size_sweep(layer, false, random);
    request = random.pick(sweep);
  } else if (random.one_in(5)) {
    request = experiment(layer, random.pick(experiments(layer, dtype)), random);
  } else {
    // Costly classes are few, and would take most of the time if they came up as often as the others.
    for (const char* family : {"data", "width", "layout"}) {
      const std::string& member = random.pick(families_of(layer).at(family));
      if (is_costly(family, member) && random.one_in(family == std::string("width") ? 60 : 200)) {
        request.classes = {{family, member}};
        break;
      }
      if (!is_costly(family, member) && random.one_in(family == std::string("data") ? 2 : 5))
        request.classes[family] = member;
    }
    if (request.classes.empty() && random.one_in(8)) request.classes["width"] = text(random.between(18, 99));
  }
  const bool is_dear = !request.widths.empty() ||
                       std::any_of(request.classes.begin(), request.classes.end(),
                                   [](const auto& entry) { return is_costly(entry.first, entry.second); });
  if (Random stacking(derived_seed(seed, "networks"));
      limits.takes_networks() && !is_dear && stacking.one_in(4)) {
    if (aim.empty() && limits.attributes.contains("dropout") && stacking.one_in(10))
      request = experiment(layer, "dropout", stacking);
    request.classes.merge(drawn_stack(stacking));
  }
  request = completed(layer, dtype, std::move(request), random);
  request.extras = Random(derived_seed(seed, "extras")).one_in(4);
  return {&layer, dtype, std::move(request), random.bits()};
}

}  // namespace seqparity::fuzz
