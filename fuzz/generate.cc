#include "fuzz/generate.h"

#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "fuzz/classes.h"
#include "fuzz/matrix_state.h"
#include "fuzz/values.h"
#include "fuzz/within_limits.h"
#include "layers/network.h"

namespace seqparity::fuzz {
namespace {

constexpr Index kWidestPermuted = 1024;

Index longest_of(const Lengths& lengths) {
  return lengths.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end());
}

class Generator {
 public:
  Generator(const Layer& layer, DType dtype, const CaseRequest& request, Source& source)
      : layer_(layer),
        request_(request),
        support_(request.support != nullptr ? *request.support : Support()),
        source_(source),
        case_(layer, dtype) {}

  Case run() && {
    case_.property = request_.property;
    case_.data = requested("data").empty() ? usual_data() : requested("data");
    draw_layout();
    draw_attributes();
    draw_widths();
    fit_widths();
    if (layer_.hides_state()) {
      keep_one_group();
      prefer_exact_scale();
      fit_state();
    }
    draw_inputs();
    draw_upstream();
    draw_wanted();
    draw_calling();

    case_.seed = static_cast<std::uint64_t>(source_.below(Index{1} << 31));
    Random random(case_.seed);
    // Where no anchor shows, only the sensitivity bound decides, and that needs a state that stays calm.
    const bool is_tame = has_ordinary_values(case_) && is_calm(case_.attributes);
    fill_values(case_, zeros_, request_.contractive || !(anchored() || is_tame), random);
    if (permutation_) fill_signed_permutation(case_.tensors.at("input_weight"), random);
    if (request_.weights != nullptr) copy_weights();
    return std::move(case_);
  }

 private:
  std::string requested(const std::string& family) const {
    const auto found = request_.classes.find(family);
    return found == request_.classes.end() ? "" : found->second;
  }

  /// The request if there is one, and else one of `usual`, where repeats act as weights.
  std::string choose(const std::string& family, std::vector<std::string> usual) {
    const auto ruled_out = [&](const std::string& member) {
      return !takes_class(support_.limits, family, member);
    };
    if (!requested(family).empty() && !ruled_out(requested(family))) return requested(family);
    if (std::all_of(usual.begin(), usual.end(), ruled_out)) usual = families_of(layer_).at(family);
    if (!std::all_of(usual.begin(), usual.end(), ruled_out)) std::erase_if(usual, ruled_out);
    return source_.pick(usual);
  }

  /// Where the state is hidden, random values are coarse in 16 bits, and no one kind shows every fault.
  std::string usual_data() {
    if (!layer_.hides_state() || !request_.property.empty() || source_.one_in(2)) return "ordinary";
    return size_of(case_.dtype) == 2 && !source_.one_in(3) ? "exact" : source_.pick(matrix_state_kinds());
  }

  /// A key head has a group of values or one of queries. What was requested, or is all that the kernel takes,
  /// stays.
  void keep_one_group() {
    Attributes& attributes = case_.attributes;
    if (attributes.values_per_key == 1 || attributes.queries_per_key == 1) return;
    const auto must_stay = [&](const char* name) {
      return support_.limits.takes(name, "1") ? (requested(name).empty() ? 0 : 1) : 2;
    };
    const int lead = must_stay("queries_per_key") - must_stay("values_per_key");
    (lead > 0 || (lead == 0 && source_.one_in(2)) ? attributes.values_per_key : attributes.queries_per_key) =
        1;
  }

  /// Keeps the states of all steps few enough to judge. The other width gives way first, then the attributes
  /// that are sizes, and last the lengths.
  void fit_state() {
    constexpr Index kNarrow = 4;
    const Limits& limits = support_.limits;
    const bool is_long = !request_.lengths.empty() || !requested("layout").empty();
    const Index chunk = declared_chunk(support_);
    const auto excess = [&] {
      return judging_work(case_.attributes, sizes_, lengths_, chunk) / (is_long ? 2.5e6 : 2.5e5);
    };
    for (const char symbol : layer_.width_symbols()) {
      const bool is_free =
          symbol != asked_width_ && !request_.widths.contains(symbol) && !limits.equal_widths;
      if (excess() > 1 && is_free && limits.takes_width(kNarrow))
        sizes_[symbol] = std::min(sizes_[symbol], kNarrow);
    }
    for (const bool even_requested : {false, is_long}) {
      for (auto spec = layer_.attributes.rbegin(); spec != layer_.attributes.rend(); ++spec) {
        const bool may_reset = spec->symbol != 0 && (even_requested || requested(spec->name).empty()) &&
                               limits.takes(spec->name, spec->default_value());
        if (may_reset && excess() > (is_long ? 1 : 2)) spec->set(case_.attributes, spec->default_value());
      }
    }
    while (excess() > 1 && lengths_.size() > 3) lengths_.resize(lengths_.size() * 7 / 8);
    // However wide the heads, a long sequence must still go beyond its first chunks.
    const Index kept = is_long ? std::max<Index>(chunk, 64) + 67 : kNarrow;
    const double share = std::max(excess(), 1.0);
    for (Index& length : lengths_)
      length = std::max(std::min(length, kept), static_cast<Index>(static_cast<double>(length) / share));

    const Sizes counts = layer_.sizes_from(case_.attributes);
    for (const AttributeSpec& spec : layer_.attributes) {
      if (spec.symbol != 0) sizes_[spec.symbol] = counts[spec.symbol];
    }
  }

  /// Only a power of two keeps an exact case exact.
  void prefer_exact_scale() {
    const bool is_free = requested("scale").empty() && support_.limits.attributes.contains("scale") &&
                         support_.limits.takes("scale", "0.25");
    if (is_drawn_exact(case_) && is_free && !source_.one_in(4)) case_.attributes.scale = 0.25;
  }

  void copy_weights() {
    for (auto& [name, tensor] : case_.tensors) {
      if (layer_.is_parameter(layer_.tensor(name)))
        tensor = request_.weights->tensors.at(name).converted(case_.dtype);
    }
    if (request_.weights->bias_parts.size() > 0)
      case_.bias_parts = request_.weights->bias_parts.converted(case_.dtype);
  }

  void fit_widths() {
    for (const char symbol : layer_.width_symbols()) {
      const Index drawn = sizes_[symbol];
      sizes_[symbol] = request_.weights != nullptr ? validate(*request_.weights)[symbol]
                                                   : fitted_width(support_.limits, drawn, source_);
      if (sizes_[symbol] > drawn && !layer_.hides_state())
        lengths_ = affordable_lengths(lengths_, sizes_[symbol]);
    }
    for (const char symbol : support_.limits.equal_widths ? layer_.width_symbols() : "")
      sizes_[symbol] = sizes_[asked_width_];
    lengths_ = fitted_lengths(support_.limits, lengths_, source_);
  }

  void draw_layout() {
    lengths_ = request_.lengths;
    if (!lengths_.empty()) return;
    std::vector<std::string> cheap;
    for (const LayoutClass& layout : layout_classes()) {
      if (layout.costly || !contains(families_of(layer_).at("layout"), layout.name)) continue;
      // Nothing can be seen without rows, so such layouts get a smaller share.
      const bool has_rows = layout.name != "no_sequences" && layout.name != "all_empty";
      cheap.insert(cheap.end(),
                   !has_rows                                               ? 1
                   : layout.name == "several" || layout.name == "unsorted" ? 9
                                                                           : 3,
                   layout.name);
    }
    const std::string name = choose("layout", cheap);
    for (const LayoutClass& layout : layout_classes()) {
      if (layout.name == name) lengths_ = layout.draw(source_);
    }
  }

  void draw_attribute(const AttributeSpec& spec, std::vector<std::string> usual) {
    const auto taken = [&](const std::string& value) {
      return takes_class(support_.limits, spec.name, value);
    };
    if (std::none_of(usual.begin(), usual.end(), taken)) usual = support_.limits.values_of(spec);
    const bool fixed = request_.weights != nullptr && spec.name != "reverse" && spec.name != "schedule";
    const std::string drawn = fixed && spec.extra ? "" : choose(spec.name, usual);
    spec.set(case_.attributes, fixed ? spec.value_in(request_.weights->attributes) : drawn);
  }

  void draw_attributes() {
    const bool long_run = layer_.recurrent && longest_of(lengths_) > kLongestRestless;
    const bool usual_functions = long_run || (layer_.recurrent && !source_.one_in(2));
    for (const AttributeSpec& spec : layer_.attributes) {
      std::vector<std::string> usual = request_.extras ? support_.limits.values_of(spec) : spec.choices;
      if (usual_functions && spec.kind == AttributeSpec::Kind::activation) usual = {spec.default_value()};
      draw_attribute(spec, usual);
    }
    // Libraries have no stack that runs only in reverse.
    if (case_.attributes.bidirectional || (layer_.is_network() && support_.limits.takes("reverse", "false")))
      case_.attributes.reverse = false;
    for (const AttributeSpec& spec : layer_.extra_attributes) {
      if (spec.of_network) continue;
      if (!spec.parameter_of.empty() && spec.value_in(case_.attributes) == spec.default_value()) continue;
      std::vector<std::string> usual = support_.limits.values_of(spec);
      if (!request_.extras && spec.parameter_of.empty() && contains(usual, spec.default_value()))
        usual = {spec.default_value()};
      // A kernel without extras gets the same cases, however many its layer has.
      if (usual.size() > 1 || usual.front() != spec.default_value() || !requested(spec.name).empty() ||
          request_.weights != nullptr)
        draw_attribute(spec, usual);
    }
    if (!layer_.stream_state.empty()) {
      const bool may_stream = requested("reverse") != "true" && requested("upstream").empty() &&
                              support_.limits.takes("reverse", "false");
      stream_ = choose(layer_.stream_state,
                       {"absent", "absent", "absent", "absent", may_stream ? "random" : "absent"});
      if (stream_ != "absent") case_.attributes.reverse = false;
    }
    const bool forced = request_.weights != nullptr || !support_.limits.takes("activation", "tanh") ||
                        !support_.limits.takes("gate_activation", "sigmoid");
    const bool tamed = request_.contractive && case_.attributes.gate_activation == Activation::sigmoid;
    if (!layer_.recurrent || is_calm(case_.attributes) ||
        ((tamed || !requested("layout").empty()) && !forced))
      return;
    for (Index& length : lengths_) length = std::min(length, kLongestRestless);
    const auto rows = [&] { return std::accumulate(lengths_.begin(), lengths_.end(), Index{0}); };
    while (stream_ != "absent" && rows() > kLongestRestless) lengths_.pop_back();
  }

  void draw_widths() {
    std::string symbols = layer_.width_symbols();
    if (symbols.size() > 1 && source_.one_in(2)) std::swap(symbols.front(), symbols.back());
    const std::string width =
        choose("width", {"1", "2", "3", "3", "4", "5", "5", "7", "8", "9", "15", "16", "17", "other"});
    const Index widest_other = width != "other" && width_in(width) < 100 && source_.one_in(4) ? 70 : 19;
    for (const char symbol : symbols) sizes_[symbol] = source_.between(1, widest_other);
    sizes_[symbols.front()] =
        width == "other" ? source_.pick<Index>({6, 10, 11, 12, 13, 20, 24, 27}) : width_in(width);
    asked_width_ = symbols.front();
    // The root of these is a power of two, and so is the usual scale.
    if (const char keys = layer_.width_symbols().front();
        layer_.hides_state() && is_drawn_exact(case_) && (keys != asked_width_ || requested("width").empty()))
      sizes_[keys] = source_.pick<Index>({4, 4, 16});
    for (const char symbol : symbols) {
      if (request_.widths.contains(symbol)) sizes_[symbol] = request_.widths.at(symbol);
    }
    if (case_.attributes.activation != Activation::sequence_softmax) return;
    if (requested("activation").empty() && !requested("width").empty() && width != "1") {
      case_.attributes.activation = Activation::softmax;
    } else {
      sizes_['D'] = 1;
    }
  }

  void add(Tensors& to, const TensorSpec& spec) const {
    to[spec.name] = Tensor(type_of(spec, case_.dtype), layer_.shape_of(spec, sizes_));
  }

  void draw_offsets(const TensorSpec& spec) {
    Lengths lengths = lengths_;
    // A second input differs from the first, unless there are to be no rows at all.
    if (!case_.tensors.empty() && longest_of(lengths) > 0) {
      const Index longest = source_.one_in(12) ? 0 : 5;
      for (Index& length : lengths)
        length = (request_.alike_sides ? length : 0) + source_.between(0, longest);
      lengths = fitted_lengths(support_.limits, lengths, source_);
    }
    std::vector<Index> offsets(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    case_.tensors[spec.name] = Tensor::of_indices(offsets);
  }

  void draw_inputs() {
    sizes_['N'] = sizes_['B'] = std::ssize(lengths_);
    std::vector<std::string> offsets;
    for (const TensorSpec& spec : layer_.tensors) {
      if (spec.role != Role::input || !spec.integer()) continue;
      draw_offsets(spec);
      offsets.push_back(spec.name);
    }
    if (offsets.size() > 1 && source_.one_in(2))
      std::swap(case_.tensors[offsets.front()], case_.tensors[offsets.back()]);

    std::map<std::string, std::string> presences;  // A network's parts are all alike.
    for (const TensorSpec& spec : layer_.tensors) {
      if (spec.role != Role::input || spec.integer() || !case_.allows(spec)) continue;
      if (spec.rows == Rows::ragged)
        sizes_[spec.shape[0].symbol] = case_.find(spec.offsets)->indices()[sizes_['N']];
      if (spec.part == 0) presences[spec.own] = spec.optional ? draw_presence(spec) : "random";
      const std::string presence = presences[spec.own];
      if (presence == "absent") continue;
      if (presence == "zero") zeros_.push_back(spec.name);
      if (spec.content == Content::input_weight && spec.part == 0) {
        permutation_ = presence == "permutation";
        sizes_['I'] = permutation_ ? spec.shape[1].value(sizes_) : draw_input_width();
      }
      if (spec.content == Content::projection && spec.part == 0)
        sizes_[spec.shape[1].symbol] = draw_projected_width(spec.shape[1].symbol);
      add(case_.tensors, spec);
    }
  }

  /// Mostly below the width, as PyTorch demands.
  Index draw_projected_width(char symbol) {
    constexpr Index kWidest = 70;
    if (request_.weights != nullptr) return validate(*request_.weights)[symbol];
    if (!support_.limits.projected_widths.empty()) return source_.pick(support_.limits.projected_widths);
    const Index width = std::min(sizes_['D'], kWidest);
    return width == 1 || source_.one_in(8) ? width + source_.below(4) : source_.between(1, width - 1);
  }

  Index draw_input_width() {
    if (request_.weights != nullptr) return validate(*request_.weights)['I'];
    if (!support_.limits.input_widths.empty()) return source_.pick(support_.limits.input_widths);
    return request_.widths.contains('I') ? request_.widths.at('I') : source_.between(1, 20);
  }

  bool shows_own_projection() {
    if (!support_.limits.input_widths.empty() || support_.limits.fixed_weights) return true;
    return !contains(support_.limits.absent, "input_weight") && case_.data == "ordinary" && source_.one_in(2);
  }

  std::string draw_presence(const TensorSpec& spec) {
    if (spec.name == layer_.stream_state) return stream_;
    if (request_.weights != nullptr) {
      if (request_.weights->find(spec.name) == nullptr && layer_.is_parameter(spec)) return "absent";
      if (spec.content != Content::input_weight && layer_.is_parameter(spec)) return "random";
      if (layer_.is_parameter(spec)) return shows_own_projection() ? "random" : "absent";
    }
    if (spec.extra) {
      if (contains(support_.limits.required, spec.name)) return "random";
      if (!requested(spec.name).empty()) return requested(spec.name);
      return request_.extras && support_.limits.takes(spec) && source_.one_in(2) ? "random" : "absent";
    }
    if (spec.switches) return choose(spec.name, {"absent", "random", "random", "random"});
    if (spec.content != Content::input_weight)
      return choose(spec.name, {"absent", "absent", "random", "random", "random", "zero"});
    // A kernel that always projects would otherwise be given a permutation of millions of elements.
    if (support_.projects && sizes_['D'] > kWidestPermuted) return "random";
    const bool may_project = case_.data == "ordinary" && source_.one_in(support_.projects ? 2 : 5);
    return may_project ? choose(spec.name, {"random", "random", "permutation"})
                       : choose(spec.name, {"absent"});
  }

  void draw_upstream() {
    const std::string choice = choose(
        "upstream", source_.one_in(2) ? families_of(layer_).at("upstream") : std::vector<std::string>{"all"});
    std::vector<const TensorSpec*> specs;
    for (const TensorSpec& spec : layer_.tensors) {
      if (spec.role == Role::upstream && case_.allows(spec) && !contains(support_.limits.absent, spec.own))
        specs.push_back(&spec);
    }
    if (choice == "some" && specs.size() > 2) {
      source_.shuffle(specs);
      specs.resize(source_.between(2, std::ssize(specs) - 1));
    }
    for (const TensorSpec* spec : specs) {
      if (choice == "all" || choice == "some" || choice == spec->own) add(case_.tensors, *spec);
    }
  }

  void draw_wanted() {
    const std::string choice = choose("wanted", {"default", "default", "default", "everything", "everything",
                                                 "subset", "subset", "inference"});
    case_.inference = choice == "inference";
    if (case_.inference) {
      std::erase_if(case_.tensors,
                    [&](const auto& entry) { return layer_.tensor(entry.first).role == Role::upstream; });
    }
    case_.wanted = request_.wanted;
    if (!case_.wanted.empty() || choice == "default" || (case_.inference && !source_.one_in(2))) return;
    for (const TensorSpec& spec : layer_.tensors) {
      if (!spec.returned() || !case_.allows(spec) || (case_.inference && spec.role == Role::gradient))
        continue;
      if (choice == "everything" || !spec.optional || source_.one_in(2)) case_.wanted.push_back(spec.name);
    }
  }

  void draw_calling() {
    case_.accumulate = choose("accumulate", {"false", "false", "true"}) == "true" && case_.wants_backward();
    for (const std::string& name : case_.accumulate ? case_.wanted_names() : std::vector<std::string>()) {
      if (layer_.tensor(name).role == Role::gradient) add(case_.initial, layer_.tensor(name));
    }
    const std::vector<std::string>& placements = families_of(layer_).at("placement");
    const std::string placement = choose("placement", placements);
    case_.placement = static_cast<Placement>(std::find(placements.begin(), placements.end(), placement) -
                                             placements.begin());
    case_.threads = source_.pick<int>({1, 1, 1, 1, 1, 1, 2, 2, 3, 4});
    if (request_.threads > 0) case_.threads = request_.threads;
  }

  /// Whether the gate gradients will show, so that backward can be judged step by step.
  bool anchored() const {
    if (layer_.is_network()) return false;
    if (!case_.wants_backward()) return true;
    return contains(case_.wanted_names(), "grad_input") &&
           (permutation_ || case_.find("input_weight") == nullptr);
  }

  const Layer& layer_;
  const CaseRequest& request_;
  const Support support_;
  Source& source_;
  Case case_;
  Sizes sizes_;
  Lengths lengths_;
  char asked_width_ = 0;  ///< The size that the class of widths is about.
  std::string stream_ = "absent";
  std::vector<std::string> zeros_;
  bool permutation_ = false;
};

/// A single layer, unless a network is requested or the kernel takes nothing else.
const Layer& draw_stack(const Layer& cell, const CaseRequest& request, Source& source) {
  if (request.weights != nullptr) return *request.weights->layer;
  Attributes stack;
  for (const AttributeSpec& spec : cell.extra_attributes) {
    if (!spec.of_network || spec.kind != AttributeSpec::Kind::choice) continue;
    const auto requested = request.classes.find(spec.name);
    std::string value = requested != request.classes.end() ? requested->second : spec.default_value();
    std::vector<std::string> taken =
        request.support != nullptr ? request.support->limits.values_of(spec) : spec.choices;
    if (!contains(taken, value)) {
      if (taken.size() > 1) std::erase(taken, spec.default_value());
      value = taken.size() > 1 ? source.pick(taken) : taken.front();
    }
    spec.set(stack, value);
  }
  return network_of(cell, stack);
}

}  // namespace

void prefer_default_activations(const Layer& layer, CaseRequest& request) {
  for (const AttributeSpec& spec : layer.attributes) {
    if (spec.kind == AttributeSpec::Kind::activation)
      request.classes.emplace(spec.name, spec.default_value());
  }
}

Case generate(const Layer& layer, DType dtype, const CaseRequest& request, Source& source) {
  return Generator(draw_stack(layer.cell(), request, source), dtype, request, source).run();
}

CaseRequest request_like(const Case& subject) {
  CaseRequest request{.property = subject.property, .threads = subject.threads};
  for (const std::string& name : classes_of(subject)) {
    const std::vector<std::string> parts = split(name, ':');
    if (parts[0] != "layout" && parts[0] != "width" && parts[0] != "data")
      request.classes[parts[0]] = parts[1];
  }
  return request;
}

}  // namespace seqparity::fuzz
