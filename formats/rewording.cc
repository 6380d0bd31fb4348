#include "formats/rewording.h"

#include <algorithm>
#include <cctype>

#include "core/text.h"
#include "formats/forms.h"

namespace seqparity {
namespace {

void replace(std::string& in, const std::string& part, const std::string& by) {
  if (const std::size_t at = part.empty() ? std::string::npos : in.find(part); at != std::string::npos)
    in.replace(at, part.size(), by);
}

class Wording {
 public:
  Wording(const Layer& layer, Convention convention)
      : layer_(layer), convention_(convention), forms_(forms_of(layer, {convention})) {}

  /// Some of our names are also plain words, as in "the recurrent weight".
  std::string with_their_names(const std::string& message) const {
    static const std::vector<std::string> before_plain_words = {"the", "recurrent", "s", "no", "old"};
    std::string result;
    std::string previous;
    for (auto at = message.begin(); at != message.end();) {
      const auto end =
          std::find_if(at, message.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
      if (end == at) {
        result += *at++;
        continue;
      }
      const std::string word(at, end);
      const bool plain =
          word.find_first_of("_0") == std::string::npos && contains(before_plain_words, previous);
      result += plain ? word : name_for(word);
      previous = word;
      at = end;
    }
    return result;
  }

  /// Two of our tensors are one gate's part of theirs, and most libraries store weights transposed.
  Position their_position(Position position, const std::string& tensor) const {
    if (tensor.ends_with("state_weight") || tensor.ends_with("state_bias")) position.gate = "c";
    position.gate = position.gate.empty() ? "" : letter_for(position.gate.front());
    if (tensor.ends_with("weight") && convention_ != Convention::keras)
      std::swap(position.row, position.column);
    return position;
  }

  /// `roles` says, for each of our blocks in turn, what the kernel takes it for.
  std::string misread_blocks(const std::string& what, const std::string& ours,
                             const std::vector<std::string>& roles) const {
    std::vector<std::string> read;
    std::vector<std::string> stored;
    for (const char block : block_order(layer_, ours, convention_)) {
      read.push_back(letter_for(roles.at(ours.find(block)).front()));
      stored.push_back(letter_for(block));
    }
    return text("it takes the ", what, " blocks for ", join(read), ", but ", name_of(convention_),
                " stores them as ", join(stored));
  }

  /// Each explanation of a list that "; or: " divides.
  std::string explained(const std::string& diagnosis) const {
    constexpr std::string_view kOr = "; or: ";
    if (const std::size_t at = diagnosis.find(kOr); at != std::string::npos)
      return text(explained(diagnosis.substr(0, at)), kOr, explained(diagnosis.substr(at + kOr.size())));
    for (const std::string what : {"gate", "peephole"}) {
      const std::string start = what + " blocks are ";
      if (!diagnosis.starts_with(start)) continue;
      return misread_blocks(what, layer_.tensor(what == "gate" ? "input" : what).blocks,
                            split(diagnosis.substr(start.size()), ','));
    }
    if (diagnosis == "matches with origin_mode=false")
      return text("it blends as h = (1 - z) * h' + z * candidate, but ", name_of(convention_),
                  " has z keep the old state");
    if (diagnosis == "matches with linear_before_reset=false")
      return diagnosis + ": it applies r to the state before the recurrent product, not after it";
    if (diagnosis == "matches with linear_before_reset=true")
      return diagnosis + ": it applies r after the recurrent product, not to the state before it";
    return with_their_names(diagnosis);
  }

 private:
  std::string letter_for(char gate) const {
    const bool pytorch = convention_ == Convention::pytorch;
    if (gate == 'u') return "z";
    if (gate == 'c') return pytorch ? "n" : "h";
    return gate == 'g' && !pytorch ? "c" : std::string(1, gate);
  }

  std::string name_for(const std::string& word) const {
    std::vector<std::string> names;
    for (const Form& form : forms_) {
      if (!form.integer && contains(form.natives, word)) names.push_back(form.name);
    }
    if (names.empty()) return word;
    const bool part = word.ends_with("state_bias");
    return part ? text(names.front(), "[recurrent ", letter_for('c'), "]") : join(names, "/");
  }

  const Layer& layer_;
  Convention convention_;
  std::vector<Form> forms_;
};

}  // namespace

void reword(Finding& finding, const Layer& layer, Convention convention) {
  if (data_format_for(layer, {convention}).convention == Convention::paddle) return;
  const Wording wording(layer, convention);
  if (finding.miss) {
    const Position& position = finding.miss->position;
    for (std::string* words : {&finding.message, &finding.diagnosis})
      replace(*words, position.describe(), wording.their_position(position, finding.tensor).describe());
  }
  finding.message = wording.with_their_names(finding.message);
  finding.diagnosis = wording.explained(finding.diagnosis);
  // Every one of these libraries blends that way.
  replace(finding.case_summary, ", origin_mode=true", "");
  finding.case_summary = wording.with_their_names(finding.case_summary);
}

}  // namespace seqparity
