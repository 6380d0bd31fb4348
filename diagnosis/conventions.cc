#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "diagnosis/failure.h"
#include "oracle/judge.h"
#include "oracle/rules.h"

namespace seqparity::diagnosis {
namespace {

/// Adds state_bias to the candidate's part of bias, in its place.
void move_state_bias(Variant& variant) {
  variant.widen();
  const Tensor moved = *variant.input("state_bias");
  Tensor& bias =
      variant.subject.tensors.try_emplace("bias", DType::float64, Shape{3 * moved.size()}).first->second;
  for (Index j = 0; j < moved.size(); ++j)
    bias.set(2 * moved.size() + j, bias.get(2 * moved.size() + j) + moved.get(j));
  variant.subject.tensors.erase("state_bias");
}

void try_attributes(Failure& failure) {
  const std::vector<AttributeSpec>& specs = failure.subject.layer->attributes;
  for (const AttributeSpec& spec : specs) {
    for (int choice = 0; choice < std::ssize(spec.choices); ++choice) {
      if (choice == failure.subject.attributes.choice(spec.name) || spec.name == "schedule") continue;
      failure.suppose("attribute:" + spec.name, text("matches with ", spec.name, "=", spec.choices[choice]),
                      [&](Variant& variant) {
                        variant.subject.attributes.choose(spec.name, choice);
                        if (spec.name != "linear_before_reset" || choice != 0) return true;
                        // Without linear_before_reset, the second bias just adds to the first.
                        variant.forget_gradient("state_bias");
                        if (variant.input("state_bias") != nullptr) move_state_bias(variant);
                        return true;
                      });
    }
  }
  for (const AttributeSpec& a : specs) {
    for (const AttributeSpec& b : specs) {
      const int first = failure.subject.attributes.choice(a.name);
      const int second = failure.subject.attributes.choice(b.name);
      if (&a >= &b || !a.name.ends_with("activation") || !b.name.ends_with("activation") || first == second)
        continue;
      failure.suppose("activations_swapped", text("matches with ", a.name, " and ", b.name, " exchanged"),
                      [&](Variant& variant) {
                        variant.subject.attributes.choose(a.name, second);
                        variant.subject.attributes.choose(b.name, first);
                        return true;
                      });
    }
  }
}

/// The recurrent weights as one matrix [D, blocks * D], however the layer stores them.
class RecurrentWeights {
 public:
  explicit RecurrentWeights(const Failure& failure)
      : width_(failure.sizes['D']), layer_(*failure.subject.layer) {
    const bool split = layer_.find_tensor("gate_weight") != nullptr;
    names_ =
        split ? std::vector<std::string>{"gate_weight", "state_weight"} : std::vector<std::string>{"weight"};
    blocks_ = std::ssize(layer_.tensor("input").blocks);
  }

  Index width() const { return width_; }
  Index columns() const { return blocks_ * width_; }

  /// Where element (i, j) lies when the tensors follow one another in memory.
  Index position(Index i, Index j) const {
    if (blocks_ == 4) return i * columns() + j;
    return j < 2 * width_ ? i * 2 * width_ + j : (2 * width_ + i) * width_ + j - 2 * width_;
  }

  /// Supposes that the kernel takes element (i, j) from the position source(i, j), and puts its gradient
  /// there.
  bool reread(Variant& variant, const std::function<Index(Index, Index)>& source) const {
    std::vector<Index> sources(width_ * columns());
    for (Index at = 0; at < std::ssize(sources); ++at)
      sources[position(at / columns(), at % columns())] = source(at / columns(), at % columns());
    apply(variant.subject.tensors, "", sources);
    if (apply(variant.result, "grad_", sources) &&
        (variant.subject.initial.empty() || apply(variant.subject.initial, "grad_", sources)))
      return true;
    for (const std::string& name : names_) variant.forget_gradient(name);
    return true;
  }

 private:
  bool apply(Tensors& tensors, const std::string& prefix, const std::vector<Index>& sources) const {
    std::vector<double> memory;
    for (const std::string& name : names_) {
      if (!tensors.contains(prefix + name)) return false;
      for (const double value : tensors.at(prefix + name).values()) memory.push_back(value);
    }
    auto source = sources.begin();
    for (const std::string& name : names_) {
      Tensor& tensor = tensors.at(prefix + name);
      for (Index at = 0; at < tensor.size(); ++at) tensor.set(at, memory[*source++]);
    }
    return true;
  }

  Index width_;
  const Layer& layer_;
  std::vector<std::string> names_;
  Index blocks_;
};

/// Calls `use` with each other order of the blocks: `from` gives, for each of ours, where the kernel takes it
/// from.
template <class Use>
void for_each_block_order(const std::string& blocks, const Use& use) {
  std::vector<Index> from(blocks.size());
  std::iota(from.begin(), from.end(), Index{0});
  while (std::next_permutation(from.begin(), from.end())) {
    std::vector<std::string> order(blocks.size());
    for (std::size_t block = 0; block < blocks.size(); ++block) order[from[block]] = blocks[block];
    use(from, join(order));
  }
}

std::function<void(Tensor&)> block_mover(const std::vector<Index>& from, Index width) {
  return [&from, width](Tensor& tensor) {
    rearrange(tensor, [&](Index at) {
      const Index block = at % tensor.columns() / width;
      return at + (from[block] - block) * width;
    });
  };
}

void try_block_orders(Failure& failure) {
  const Layer& layer = *failure.subject.layer;
  const TensorSpec* input = layer.find_tensor("input");
  if (input == nullptr) return;
  const Index width = failure.sizes['D'];
  for_each_block_order(input->blocks, [&](const std::vector<Index>& from, const std::string& order) {
    failure.suppose("gate_order", "gate blocks are " + order, [&](Variant& variant) {
      variant.change_with_gradient(variant.input("input_weight") != nullptr ? "input_weight" : "input",
                                   block_mover(from, width));
      variant.change_with_gradient("bias", block_mover(from, width));
      variant.result.erase("batch_gate");
      if (!layer.recurrent) return true;
      const RecurrentWeights weights(failure);
      return weights.reread(variant, [&](Index i, Index j) {
        return weights.position(i, from[j / width] * width + j % width);
      });
    });
  });
  if (failure.subject.find("peephole") == nullptr) return;
  for_each_block_order(
      layer.tensor("peephole").blocks, [&](const std::vector<Index>& from, const std::string& order) {
        failure.suppose("peephole_order", "peephole blocks are " + order, [&](Variant& variant) {
          variant.change_with_gradient("peephole", block_mover(from, width));
          return true;
        });
      });
}

void try_weight_layouts(Failure& failure) {
  if (!failure.subject.layer->recurrent) return;
  const RecurrentWeights weights(failure);
  const Index width = weights.width();
  const bool is_gru = weights.columns() == 3 * width;
  const auto suppose = [&](const char* id, const std::string& words,
                           const std::function<Index(Index, Index)>& source) {
    failure.suppose(id, words, [&](Variant& variant) { return weights.reread(variant, source); });
  };
  suppose("weight_transposed", "the recurrent weight is read as [gates * D, D], which is transposed",
          [&](Index i, Index j) { return j * width + i; });
  suppose("weight_transposed", "each gate's D x D block of the recurrent weight is transposed",
          [&](Index i, Index j) { return weights.position(j % width, j / width * width + i); });
  if (!is_gru) return;
  suppose("weight_transposed", "the candidate's weight is transposed",
          [&](Index i, Index j) { return j < 2 * width ? weights.position(i, j) : j * width + i; });
  suppose("weight_transposed", "the weight of the gates u and r is transposed",
          [&](Index i, Index j) { return j < 2 * width ? j * width + i : weights.position(i, j); });
  suppose("weight_interleaved",
          "the weights are read as rows of 3D, not as gate_weight followed by state_weight",
          [&](Index i, Index j) { return i * 3 * width + j; });
}

void try_lost_tensors(Failure& failure) {
  for (const auto& entry : failure.subject.tensors) {
    const std::string& name = entry.first;
    const TensorSpec& spec = failure.subject.layer->tensor(name);
    if (!spec.optional || spec.content == Content::input_weight) continue;
    for (const double factor : {0, 2}) {
      failure.suppose((factor == 0 ? "ignored:" : "doubled:") + name,
                      name + (factor == 0 ? " is ignored" : " is counted twice"), [&](Variant& variant) {
                        Tensor& tensor = *variant.input(name);
                        for (Index i = 0; i < tensor.size(); ++i)
                          tensor.set(i, factor == 0 ? 0 : factor * tensor.get(i));
                        variant.forget_gradient(name);
                        return true;
                      });
    }
  }
}

void try_misplaced_terms(Failure& failure) {
  if (failure.subject.find("state_bias") != nullptr) {
    failure.suppose("state_bias_outside_reset", "state_bias is added outside the reset gate's product",
                    [](Variant& variant) {
                      variant.forget_gradient("state_bias");
                      move_state_bias(variant);
                      return true;
                    });
  }
  if (failure.subject.find("peephole") == nullptr || failure.subject.find("input_weight") != nullptr) return;
  failure.suppose(
      "peephole_old_cell", "the output gate's peephole looks at the old cell", [&](Variant& variant) {
        const Index width = failure.sizes['D'];
        const Tensor* cell = find(variant.result, "cell");
        if (cell == nullptr) return false;
        variant.widen();
        const std::vector<RowPlace> places =
            row_places(failure.subject, failure.subject.layer->tensor("cell"));
        const Tensor* c0 = variant.input("c0");
        Tensor& input = *variant.input("input");
        Tensor& peephole = *variant.input("peephole");
        for (Index j = 0; j < width; ++j) {
          for (Index row = 0; row < input.rows(); ++row) {
            double previous = c0 != nullptr ? c0->get(places[row].sequence * width + j) : 0;
            if (places[row].step > 0)
              previous = cell->get((failure.subject.attributes.reverse ? row + 1 : row - 1) * width + j);
            const Index at = (4 * row + 3) * width + j;
            input.set(at, input.get(at) + peephole.get(2 * width + j) * previous);
          }
          peephole.set(2 * width + j, 0);
        }
        variant.forget_backward();
        return true;
      });
}

void try_late_bias(Failure& failure) {
  const Tensor* bias = failure.subject.find("bias");
  if (!failure.open("bias_after_activation") || bias == nullptr || !failure.failed("output")) return;
  Case bare = failure.subject;
  bare.tensors.erase("bias");
  bare.initial.clear();
  bare.wanted.clear();
  const Rules rules(failure.contract, false);
  const Balls before = oracle::bounds_for(bare, {"output"}, {}, failure.contract).tensors.at("output").balls;
  for (Index at = 0; at < std::ssize(before.cells()); ++at) {
    const Ball after = rules.rounded(before.cells()[at] + rules.given(bias->get(at % bias->size())), 1);
    if (error_over_bound(failure.result.at("output").get(at), after) > 1) return;
  }
  failure.accept("bias_after_activation", "bias is added after the activation, not before it");
}

void try_transposed_product(Failure& failure) {
  if (!failure.sizes.known('M')) return;
  const Index m = failure.sizes['M'];
  const Index k = failure.sizes['K'];
  failure.suppose(
      "product_transposed",
      failure.failed("output")
          ? "the product is transposed: output[b, j * M + i] holds left[b, i] * right[b, j]"
          : "backward reads grad_output transposed, as [K, M]",
      [&](Variant& variant) {
        const auto transpose = [&](Tensor& tensor) {
          rearrange(tensor, [&](Index at) { return at / (m * k) * (m * k) + at % k * m + at % (m * k) / k; });
        };
        if (failure.failed("output")) transpose(variant.result.at("output"));
        if (Tensor* upstream = variant.input("grad_output");
            upstream != nullptr && failure.judgement.backward == Verdict::fail)
          transpose(*upstream);
        return true;
      });
}

}  // namespace

void try_conventions(Failure& failure) {
  try_attributes(failure);
  try_block_orders(failure);
  try_weight_layouts(failure);
  try_lost_tensors(failure);
  try_misplaced_terms(failure);
  try_late_bias(failure);
  try_transposed_product(failure);
}

}  // namespace seqparity::diagnosis
