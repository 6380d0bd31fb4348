#include "formats/case_metadata.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "cases/finding.h"
#include "core/naming.h"
#include "formats/conventions.h"
#include "formats/library_attributes.h"

namespace seqparity {
namespace {

const AttributeSpec& placements() {
  static const AttributeSpec spec{"placement", {"aligned", "misaligned", "page_end", "mixed"}};
  return spec;
}

/// Calls visit(key, field) for all that replays a case besides its layer, type, attributes and tensors.
template <class Subject, class Visitor>
void settings(Subject& subject, const Visitor& visit) {
  visit("wanted", subject.wanted);
  visit("inference", subject.inference);
  visit("accumulate", subject.accumulate);
  visit("threads", subject.threads);
  visit("placement", subject.placement);
  visit("contract", subject.contract);
  visit("property", subject.property);
  visit("seed", subject.seed);
  visit("data", subject.data);
}

std::string to_text(const std::string& value) { return value; }
std::string to_text(const std::vector<std::string>& names) { return join(names, ","); }
std::string to_text(bool flag) { return flag ? "true" : "false"; }
std::string to_text(Placement placement) { return placements().choices.at(static_cast<int>(placement)); }
template <std::integral Integer>
std::string to_text(Integer number) {
  return text(number);
}

void parse(const std::string& /*key*/, const std::string& value, std::string& field) { field = value; }
void parse(const std::string& /*key*/, const std::string& value, std::vector<std::string>& names) {
  names = split(value, ',');
}
void parse(const std::string& key, const std::string& value, bool& flag) {
  flag = AttributeSpec::flag(key).parse(value) != 0;
}
void parse(const std::string& /*key*/, const std::string& value, Placement& placement) {
  placement = static_cast<Placement>(placements().parse(value));
}
template <std::integral Integer>
void parse(const std::string& key, const std::string& value, Integer& number) {
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, number);
  if (parsed.ec == std::errc() && parsed.ptr == end) return;
  throw Error(text(key, " must be a whole number up to ", std::numeric_limits<Integer>::max(), ", but is ",
                   in_quotes(value)));
}

const std::string& required(const Metadata& metadata, std::string_view key, std::string_view example) {
  const auto found = metadata.find(key);
  if (found != metadata.end()) return found->second;
  std::vector<std::string> keys;
  for (const auto& entry : metadata) {
    if (keys.size() < 8) keys.push_back(in_quotes(entry.first));
  }
  throw Error(text("a case needs \"", key, "\": \"", example, "\" in its metadata, but this has ",
                   keys.empty() ? "no metadata" : join(keys)));
}

void check_format(const std::string& format) {
  if (lower_case(format) == kFormat) return;
  throw Error(text("format must be \"", kFormat, "\", but is ", in_quotes(format),
                   lower_case(format).starts_with("seqparity/") ? "; a newer seqparity may read it" : ""));
}

[[noreturn]] void refuse_key(const Case& subject, const std::string& key) {
  std::vector<std::string> known = attribute_names(*subject.layer, subject.data_format.convention);
  const std::vector<const Layer*>& layers = all_layers();
  if (std::any_of(layers.begin(), layers.end(),
                  [&](const Layer* other) { return other->find_attribute(key); })) {
    throw Error(text(subject.layer->name, " has no attribute ", key, "; it has ",
                     known.empty() ? "none" : join(known)));
  }
  known.insert(known.end(), {"format", "layer", "dtype", "convention", "layout"});
  settings(subject, [&](const char* name, const auto& /*field*/) { known.emplace_back(name); });
  throw Error(text(subject.layer->name, ": ", unknown_name("attribute or key", key, known)));
}

/// A library's layout and attributes are by default what they are in that library.
void read_data_format(const Metadata& metadata, Case& subject) {
  DataFormat& data_format = subject.data_format;
  if (const auto found = metadata.find("convention"); found != metadata.end())
    data_format.convention = parse_convention(found->second);
  naming(subject.layer->name, [&] { require_convention(*subject.layer, data_format.convention); });
  data_format.layout = usual_layout(*subject.layer, data_format.convention);
  if (const auto found = metadata.find("layout"); found != metadata.end())
    data_format.layout = parse_layout(found->second);
  subject.attributes = default_attributes(*subject.layer, data_format.convention);
}

}  // namespace

std::vector<std::string> attribute_names(const Layer& layer, Convention convention) {
  std::vector<std::string> names;
  names.reserve(layer.attributes.size());
  for (const AttributeSpec& spec : library_attribute_specs(layer, convention)) names.push_back(spec.name);
  return names;
}

Metadata metadata_of(const Case& subject) {
  Metadata metadata = {{"format", std::string(kFormat)},
                       {"layer", subject.layer->name},
                       {"dtype", std::string(name_of(subject.dtype))}};
  for (const AttributeSpec& spec : subject.layer->attributes)
    metadata[spec.name] = spec.value_in(subject.attributes);
  for (const AttributeSpec& spec : subject.layer->extra_attributes) {
    const bool shapes_it =
        spec.of_network && spec.kind == AttributeSpec::Kind::choice && subject.layer->is_network();
    if (shapes_it || !spec.is_default_in(subject.attributes))
      metadata[spec.name] = spec.value_in(subject.attributes);
  }
  settings(subject, [&](const char* key, const auto& field) { metadata[key] = to_text(field); });
  const Case defaults;
  settings(defaults, [&](const char* key, const auto& field) {
    if (metadata[key] == to_text(field)) metadata.erase(key);
  });
  return metadata;
}

Case case_from(Metadata metadata) {
  check_format(required(metadata, "format", kFormat));
  Case subject(layer_named(required(metadata, "layer", "NAME")), DType::float32);
  read_data_format(metadata, subject);
  naming(subject.layer->name, [&] { take_library_attributes(metadata, subject); });
  for (const auto& entry : metadata) {
    const std::string& key = entry.first;
    if (key == "format" || key == "layer" || key == "convention" || key == "layout") continue;
    if (key == "dtype") {
      subject.dtype = parse_dtype(entry.second);
    } else if (const AttributeSpec* spec = subject.layer->find_attribute(key)) {
      // An activation sorts before its parameters.
      spec->set(subject.attributes, entry.second);
    } else {
      bool known = false;
      settings(subject, [&](const char* name, auto& field) {
        if (key != name) return;
        parse(key, entry.second, field);
        known = true;
      });
      if (!known) refuse_key(subject, key);
    }
  }
  for (std::string& name : subject.wanted) name = lower_case(name);
  subject.contract = lower_case(subject.contract);
  if (!subject.property.empty()) subject.property = property_named(subject.property);
  return subject;
}

void check_result_metadata(const Metadata& metadata, const Layer& layer) {
  const auto format = metadata.find("format");
  if (format == metadata.end() || !lower_case(format->second).starts_with("seqparity/")) return;
  check_format(format->second);
  const auto named = metadata.find("layer");
  if (named != metadata.end() && lower_case(named->second) != layer.name) {
    throw Error(text("the case is for ", layer.name, ", but this result is for ", in_quotes(named->second)));
  }
}

}  // namespace seqparity
