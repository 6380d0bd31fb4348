#include "tests/optimized/hash_cases.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "layers/all.h"

namespace seqparity::testing {

const std::vector<Recipe>& hash_recipes() {
  static const std::vector<Recipe> recipes = [] {
    const std::vector<Index> ragged = {5, 0, 9, 1, 14, 2, 9};
    // Batches of more than 512 rows have three chunks, so the order of adding those matters.
    std::vector<Recipe> all = {
        {"gru", 7, ragged, 1},
        {"gru", 100, ragged, 19},
        {"gru", 100, ragged, 17, 5, "reverse=true,linear_before_reset=true,origin_mode=true,accumulate"},
        {"gru", 9, ragged, 32, 0, "linear_before_reset=true,-bias,-state_bias,-h0,-grad_final_hidden"},
        {"gru", 7, ragged, 7, 0, "gate_activation=tanh,activation=relu,accumulate,-grad_hidden"},
        {"gru", 9, ragged, 3, 0, "extreme,origin_mode=true"},
        {"gru", 1, {6}, 133, 3, "reverse=true"},
        {"gru", 0, ragged, 4},
        {"gated_recurrent", 7, ragged, 9, 0, "schedule=sequence,reverse=true"},
        {"gated_recurrent", 7, ragged, 16, 0, "+state"},
        {"lstm", 7, ragged, 1, 0, "-peephole"},
        {"lstm", 100, ragged, 18},
        {"lstm", 100, ragged, 9, 21, "reverse=true,accumulate,-cell"},
        {"lstm", 9, ragged, 32, 0, "-peephole,-bias,-h0,-c0,-grad_cell,-grad_final_hidden,-grad_final_cell"},
        {"lstm", 7, ragged, 5, 0, "gate_activation=tanh,activation=identity,state_activation=sigmoid"},
        {"lstm", 9, ragged, 2, 0, "extreme"},
        {"lstm", 2, {4, 1}, 130},
        {"lstm", 3, {0}, 4},
        {"lstm_step", 520, {}, 17},
        {"lstm_step", 520, {}, 3, 0, "accumulate,activation=relu,-grad_cell"},
        {"lstm_step", 30, {}, 16, 0, "extreme,-peephole"},
        {"outer_product", 5, {}, 53, 19},
        {"outer_product", 9, {}, 3, 2, "accumulate"},
        {"outer_product", 9, {}, 16, 4, "extreme"},
        {"seq_concat", 50, ragged, 19, 0, "accumulate,activation=tanh"},
        {"seq_concat", 50, ragged, 35, 0, "activation=softmax"},
        {"seq_concat", 5, {3, 70, 0, 0, 200}, 1, 0, "activation=sequence_softmax"},
    };
    for (const std::string& activation : seq_concat_layer().attribute("activation").choices) {
      const Index width = activation == "sequence_softmax" ? 1 : 21;
      all.push_back({"seq_concat", 7, ragged, width, 0, "extreme,-bias,activation=" + activation});
    }
    return all;
  }();
  return recipes;
}

const std::vector<Recipe>& extra_hash_recipes() {
  static const std::vector<Index> ragged = {5, 0, 9, 1, 14, 2, 9};
  static const std::vector<Recipe> recipes = {
      {"rnn", 7, ragged, 1},
      {"rnn", 100, ragged, 19},
      {"rnn", 100, ragged, 17, 5, "reverse=true,activation=relu,accumulate"},
      {"rnn", 9, ragged, 32, 0, "activation=sigmoid,-bias,-h0,-grad_final_hidden"},
      {"rnn", 7, ragged, 7, 0, "activation=identity,-grad_hidden"},
      {"rnn", 9, ragged, 3, 0, "extreme"},
      {"rnn", 9, ragged, 5, 0, "extreme,activation=hard_sigmoid"},
      {"rnn", 7, ragged, 21, 0, "activation=hard_sigmoid,activation_alpha=-0.7,activation_beta=0.3"},
      {"rnn", 0, ragged, 4},
      {"gru", 9, ragged, 19, 0, "gate_activation=hard_sigmoid"},
      {"gru", 9, ragged, 6, 4,
       "linear_before_reset=true,gate_activation=hard_sigmoid,gate_activation_alpha=0.3,gate_activation_beta="
       "0.6,activation=hard_sigmoid,activation_alpha=0.9,activation_beta=0.1"},
      {"lstm", 9, ragged, 18, 0, "gate_activation=hard_sigmoid"},
      {"lstm", 9, ragged, 5, 0,
       "gate_activation=hard_sigmoid,gate_activation_alpha=0.3,gate_activation_beta=0.6,activation=hard_"
       "sigmoid,activation_alpha=0.9,activation_beta=0.1,state_activation=hard_sigmoid,state_activation_"
       "alpha=1.7,state_activation_beta=0.2"},
      {"lstm", 7, ragged, 3, 0, "", 1},
      {"lstm", 100, ragged, 18, 0, "", 7},
      {"lstm", 100, ragged, 9, 21, "reverse=true,accumulate,-cell", 35},
      {"lstm", 9, ragged, 16, 0, "-peephole,-bias,-h0,-c0,-grad_hidden,-grad_projection_weight", 16},
      {"lstm", 9, ragged, 4, 0, "extreme,gate_activation=hard_sigmoid", 2},
      {"lstm", 3, {0}, 4, 0, "", 6},
  };
  return recipes;
}

const std::vector<Recipe>& attention_recipes() {
  // Lengths below, at and above a block of steps, and values that fill panels on every target or on none.
  const auto recipe = [](Index keys, Index values, const char* words,
                         const std::vector<Index>& lengths = {5, 0, 33, 1, 16, 17}) {
    return Recipe{"linear_attention", std::ssize(lengths), lengths, keys, values, words};
  };
  static const std::vector<Recipe> recipes = {
      recipe(1, 1, ""),
      recipe(19, 70, "normalize=true"),
      recipe(18, 64, "key_heads=2,values_per_key=2,scale=0.3,accumulate", {1, 18, 0, 1}),
      recipe(5, 64,
             "key_heads=2,queries_per_key=3,decay_per_key=true,normalize=true,epsilon=0.01,accumulate"),
      recipe(17, 9, "key_heads=2,values_per_key=3,decay_per_key=true,normalize=true"),
      recipe(4, 64, "-beta,queries_per_key=2"),
      recipe(7, 33, "-beta,decay_per_key=true,-initial_state,-grad_final_state"),
      recipe(3, 64, "-decay,queries_per_key=2,-grad_output"),
      recipe(6, 64, "-decay,-beta,key_heads=3"),
      recipe(8, 64, "-initial_state,-final_state,-grad_key,-grad_decay"),
      recipe(8, 5, "-grad_query,-grad_value,-grad_beta,-grad_initial_state"),
      recipe(2, 3, "extreme,key_heads=9", {3, 1, 2}),
      recipe(3, 2, "extreme,key_heads=9,decay_per_key=true,-beta", {3, 1, 2}),
      recipe(4, 4, "", {0, 0}),
      {"linear_attention", 0, {1}, 4, 4},
  };
  return recipes;
}

std::string hash_of(const Result& result) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15 + 1;
    hash ^= hash >> 32;
  };
  for (const auto& [name, tensor] : result) {
    for (const char letter : name) mix(letter);
    for (const double value : tensor.values())
      mix(std::isnan(value) ? 1 : std::bit_cast<std::uint64_t>(value));
  }
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016llx", static_cast<unsigned long long>(hash));
  return digits.data();
}

std::vector<std::string> hash_lines(const Backend& backend, int threads) {
  std::vector<std::string> lines;
  for (const std::vector<Recipe>* recipes : {&hash_recipes(), &extra_hash_recipes(), &attention_recipes()}) {
    for (const Recipe& recipe : *recipes) {
      for (const DType dtype : {DType::float32, DType::float64}) {
        Case subject = sample_case(recipe, dtype);
        subject.threads = threads;
        if (recipes != &hash_recipes() && backend.reason_to_skip(subject)) continue;
        lines.push_back(text(hash_of(run_directly(backend, subject)), " ", name_of(recipe, dtype)));
      }
    }
  }
  return lines;
}

std::vector<std::string> hash_mismatches(const Backend& backend) {
  const char* path = SEQPARITY_SOURCE_DIR "/tests/optimized/hashes.txt";
  std::ifstream file(path);
  if (!file) throw Error(text(path, " cannot be read"));
  std::set<std::string> kept;
  for (std::string line; std::getline(file, line);) kept.insert(line);
  std::vector<std::string> mismatches = hash_lines(backend, 1);
  std::erase_if(mismatches, [&](const std::string& line) { return kept.contains(line); });
  return mismatches;
}

}  // namespace seqparity::testing
