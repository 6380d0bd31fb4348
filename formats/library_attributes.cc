#include "formats/library_attributes.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/text.h"

namespace seqparity {
namespace {

using LibraryAttribute = LibraryTerms::Attribute;

bool is_stated_by(const LibraryAttribute& theirs, const AttributeSpec& ours) {
  if (theirs.kind == LibraryAttribute::Kind::product) return contains(theirs.of, ours.symbol);
  return theirs.kind == LibraryAttribute::Kind::same && theirs.of == ours.name;
}

bool is_stated_in(const LibraryTerms& terms, const AttributeSpec& ours) {
  return std::any_of(terms.attributes.begin(), terms.attributes.end(),
                     [&](const LibraryAttribute& theirs) { return is_stated_by(theirs, ours); });
}

const AttributeSpec& count_of(const Layer& layer, char symbol) {
  return *std::find_if(layer.attributes.begin(), layer.attributes.end(),
                       [&](const AttributeSpec& spec) { return spec.symbol == symbol; });
}

Index product_of(const Layer& layer, const Attributes& attributes, std::string_view symbols) {
  Index product = 1;
  for (const char symbol : symbols) product *= attributes.choice(count_of(layer, symbol).name);
  return product;
}

std::vector<std::string> switching_inputs(const Layer& layer) {
  std::vector<std::string> names;
  for (const TensorSpec& spec : layer.tensors) {
    if (spec.switches && spec.role == Role::input) names.push_back(spec.name);
  }
  return names;
}

bool is_zero(const std::string& value) {
  double number = 1;
  const char* end = value.data() + value.size();
  return std::from_chars(value.data(), end, number).ptr == end && number == 0;
}

std::string library_value(const LibraryAttribute& theirs, const Layer& layer, const Attributes& attributes,
                          const std::function<bool(const std::string&)>& has) {
  if (theirs.kind == LibraryAttribute::Kind::switches) {
    const std::vector<std::string> inputs = switching_inputs(layer);
    std::size_t bits = 0;
    for (std::size_t bit = 0; bit < inputs.size(); ++bit) bits |= has(inputs[bit]) ? 1U << bit : 0U;
    return split(theirs.of, ' ').at(bits);
  }
  const bool is_product = theirs.kind == LibraryAttribute::Kind::product;
  const AttributeSpec& ours = is_product ? count_of(layer, theirs.of.back()) : layer.attribute(theirs.of);
  if (theirs.zero_is_default && ours.is_default_in(attributes)) return "0";
  return is_product ? text(product_of(layer, attributes, theirs.of)) : ours.value_in(attributes);
}

/// Sets the last of its counts; `earlier` names those attributes that set the others.
void take_product(const LibraryAttribute& theirs, const std::string& value, const std::string& earlier,
                  Case& subject) {
  const Layer& layer = *subject.layer;
  const Index whole = std::stoi(AttributeSpec::count(theirs.name, 0).spelled(value));
  const Index rest = product_of(layer, subject.attributes, theirs.of.substr(0, theirs.of.size() - 1));
  if (whole % rest != 0)
    throw Error(
        text(theirs.name, " must be a multiple of ", earlier, ", which is ", rest, ", but is ", whole));
  subject.attributes.choose(count_of(layer, theirs.of.back()).name, static_cast<int>(whole / rest));
}

}  // namespace

const LibraryTerms* terms_of(const Layer& layer, Convention convention) {
  const LayerConvention* own = layer.find_convention(convention);
  return own != nullptr ? own->terms : nullptr;
}

bool is_read_off_shapes(const Layer& layer, Convention convention, const AttributeSpec& spec) {
  const LibraryTerms* terms = terms_of(layer, convention);
  return terms != nullptr && spec.symbol != 0 && !is_stated_in(*terms, spec);
}

bool can_state(const Layer& layer, Convention convention, const AttributeSpec& spec) {
  const LibraryTerms* terms = terms_of(layer, convention);
  return terms == nullptr || spec.kind != AttributeSpec::Kind::count ||
         std::any_of(terms->tensors.begin(), terms->tensors.end(),
                     [&](const LibraryTerms::Tensor& tensor) { return contains(tensor.axes, spec.symbol); });
}

std::vector<AttributeSpec> library_attribute_specs(const Layer& layer, Convention convention) {
  const LibraryTerms* terms = terms_of(layer, convention);
  if (terms == nullptr) return layer.all_attributes();
  std::vector<AttributeSpec> specs;
  for (const LibraryAttribute& theirs : terms->attributes) {
    using enum LibraryAttribute::Kind;
    AttributeSpec spec = theirs.kind == same       ? layer.attribute(theirs.of)
                         : theirs.kind == switches ? AttributeSpec{"", split(theirs.of, ' ')}
                                                   : AttributeSpec::count("", 0);
    spec.name = theirs.name;
    spec.extra = false;
    specs.push_back(std::move(spec));
  }
  for (AttributeSpec& ours : layer.all_attributes()) {
    if (ours.symbol != 0 || is_stated_in(*terms, ours)) continue;
    ours.extra = true;
    specs.push_back(std::move(ours));
  }
  return specs;
}

std::string our_attribute_name(const Layer& layer, const std::string& name) {
  for (const LayerConvention& library : layer.conventions) {
    if (library.terms == nullptr) continue;
    for (const LibraryAttribute& theirs : library.terms->attributes) {
      if (theirs.kind == LibraryAttribute::Kind::same && theirs.name == name) return theirs.of;
    }
  }
  return name;
}

void put_library_attributes(const Layer& layer, Convention convention, const Attributes& attributes,
                            const std::function<bool(const std::string&)>& has, Metadata& metadata) {
  const LibraryTerms* terms = terms_of(layer, convention);
  if (terms == nullptr) return;
  for (const AttributeSpec& ours : layer.all_attributes()) {
    if (ours.symbol != 0 || is_stated_in(*terms, ours) || ours.is_default_in(attributes))
      metadata.erase(ours.name);
  }
  for (const LibraryAttribute& theirs : terms->attributes) {
    if (theirs.kind != LibraryAttribute::Kind::hint)
      metadata[theirs.name] = library_value(theirs, layer, attributes, has);
  }
}

void put_library_attributes(const Case& subject, Metadata& metadata) {
  put_library_attributes(
      *subject.layer, subject.data_format.convention, subject.attributes,
      [&](const std::string& name) { return subject.find(name) != nullptr; }, metadata);
}

void take_library_attributes(Metadata& metadata, Case& subject) {
  const Layer& layer = *subject.layer;
  const Convention convention = subject.data_format.convention;
  const LibraryTerms* terms = terms_of(layer, convention);
  if (terms == nullptr) return;
  for (const AttributeSpec& ours : layer.attributes) {
    if (ours.symbol == 0 || !metadata.contains(ours.name)) continue;
    const auto theirs = std::find_if(terms->attributes.begin(), terms->attributes.end(),
                                     [&](const LibraryAttribute& each) { return is_stated_by(each, ours); });
    throw Error(text("leave out ", ours.name, ": in this convention, ",
                     theirs == terms->attributes.end() ? "the shapes tell" : theirs->name + " tells", " it"));
  }
  std::string first_count;
  for (const LibraryAttribute& theirs : terms->attributes) {
    const auto entry = metadata.extract(theirs.name);
    const bool is_product = theirs.kind == LibraryAttribute::Kind::product;
    if (entry.empty() && is_product && !theirs.zero_is_default)
      throw Error(text("the attribute ", theirs.name, " is missing"));
    if (entry.empty() || (theirs.zero_is_default && is_zero(entry.mapped()))) continue;
    if (is_product) {
      take_product(theirs, entry.mapped(), first_count, subject);
      if (first_count.empty()) first_count = theirs.name;
    } else if (theirs.kind == LibraryAttribute::Kind::same) {
      if (metadata.contains(theirs.of))
        throw Error(text("give either ", theirs.name, " or ", theirs.of, ", but not both"));
      AttributeSpec renamed = layer.attribute(theirs.of);
      renamed.name = theirs.name;
      layer.attribute(theirs.of).set(subject.attributes, renamed.spelled(entry.mapped()));
    }
  }
}

void check_switches(const Metadata& metadata, const Case& subject) {
  const LibraryTerms* terms = terms_of(*subject.layer, subject.data_format.convention);
  if (terms == nullptr) return;
  const std::vector<std::string> inputs = switching_inputs(*subject.layer);
  for (const LibraryAttribute& theirs : terms->attributes) {
    const auto given = metadata.find(theirs.name);
    if (theirs.kind != LibraryAttribute::Kind::switches || given == metadata.end()) continue;
    const int bits = AttributeSpec{theirs.name, split(theirs.of, ' ')}.parse(given->second);
    for (std::size_t bit = 0; bit < inputs.size(); ++bit) {
      const bool needed = (bits >> bit & 1) != 0;
      if (needed == (subject.find(inputs[bit]) != nullptr)) continue;
      throw Error(text(theirs.name, "=", given->second, needed ? " needs " : " takes no ", inputs[bit],
                       needed ? ", which is missing" : ", but it is given"));
    }
  }
}

}  // namespace seqparity
