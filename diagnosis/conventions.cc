#include <algorithm>
#include <numeric>

#include "core/text.h"
#include "diagnosis/equation_text.h"
#include "diagnosis/hypotheses.h"
#include "formats/forms.h"
#include "oracle/judge.h"
#include "oracle/rules.h"

namespace seqparity::diagnosis {
namespace {

/// Adds state_bias to the candidate's part of bias, in its place.
void move_state_bias(Variant& variant) {
  for (const Part& part : variant.subject.layer->parts) {
    variant.forget_gradient("state_bias" + part.suffix);
    if (variant.input("state_bias" + part.suffix) == nullptr) continue;
    variant.widen();
    const Tensor moved = std::move(variant.subject.tensors.extract("state_bias" + part.suffix).mapped());
    Tensor& bias =
        variant.subject.tensors.try_emplace("bias" + part.suffix, DType::float64, Shape{3 * moved.size()})
            .first->second;
    for (Index j = 0; j < moved.size(); ++j)
      bias.set(2 * moved.size() + j, bias.get(2 * moved.size() + j) + moved.get(j));
  }
}

/// What it means, in the terms of a library that has no such flag.
std::string meaning_of(const AttributeSpec& spec, const std::string& value, const Vocabulary& names) {
  std::string matches = text("matches with ", spec.name, "=", value);
  if (names.convention() == Convention::paddle) return matches;
  if (spec.name == "origin_mode" && value == "false")
    return text("it blends as h = (1 - z) * h' + z * candidate, but ", name_of(names.convention()),
                " has z keep the old state");
  if (spec.name != "linear_before_reset") return matches;
  return matches + (value == "true"
                        ? ": it applies r after the recurrent product, not to the state before it"
                        : ": it applies r to the state before the recurrent product, not after it");
}

/// The equation that other attributes change, if it is just one.
std::string site_of(const Failure& failure, const Attributes& other) {
  if (failure.subject.layer->is_network()) return "";
  const Graph graph = forward_graph(*failure.subject.layer, other, failure.sizes);
  return difference(graph, failure.graph, false, failure.subject, failure.names).site;
}

void try_attribute(Failure& failure, const AttributeSpec& spec, const std::string& value) {
  failure.reach = spec.name == "reverse" ? Reach::batch : Reach::step;
  Attributes other = failure.subject.attributes;
  spec.set(other, value);
  if (!failure.open("attribute:" + spec.name) ||
      spec.value_in(other) == spec.value_in(failure.subject.attributes))
    return;
  const bool fits = failure.fits([&](Variant& variant) {
    variant.subject.attributes = other;
    if (other.linear_before_reset || spec.name != "linear_before_reset") return true;
    // Without linear_before_reset, the second bias just adds to the first.
    move_state_bias(variant);
    return true;
  });
  if (fits)
    failure.accept({"attribute:" + spec.name, meaning_of(spec, spec.value_in(other), failure.names),
                    site_of(failure, other)});
}

void try_attributes(Failure& failure) {
  const Attributes& own = failure.subject.attributes;
  for (const AttributeSpec& spec : failure.subject.layer->all_attributes()) {
    std::vector<std::string> values =
        failure.is_small() || failure.confirming() ? spec.all_values() : spec.choices;
    if (spec.kind == AttributeSpec::Kind::number) values = {spec.default_value()};
    if (contains(spec.extra_choices, "hard_sigmoid") && !contains(values, "hard_sigmoid"))
      values.emplace_back("hard_sigmoid");
    if (spec.name == "scale") values.emplace_back("1");
    if (spec.name == "epsilon") values.insert(values.end(), {"1e-12", "1e-08", "1e-05"});
    // Keras 3's and PyTorch's, where ONNX has 0.2.
    if (spec.name.ends_with("alpha") && own.function(spec.parameter_of).kind == Activation::hard_sigmoid)
      values.emplace_back("0.16666666666666666");
    for (const std::string& value :
         spec.name == "schedule" || spec.of_network || spec.symbol != 0 ? std::vector<std::string>() : values)
      try_attribute(failure, spec, value);
  }
  const std::vector<AttributeSpec>& specs = failure.subject.layer->attributes;
  for (const AttributeSpec& a : specs) {
    for (const AttributeSpec& b : specs) {
      if (&a >= &b || a.kind != AttributeSpec::Kind::activation || b.kind != a.kind ||
          a.value_in(own) == b.value_in(own))
        continue;
      failure.suppose({"activations_swapped", text("matches with ", a.name, " and ", b.name, " exchanged")},
                      [&](Variant& variant) {
                        a.set(variant.subject.attributes, b.value_in(own));
                        b.set(variant.subject.attributes, a.value_in(own));
                        return true;
                      });
    }
  }
}

/// The recurrent weights as one matrix with a block of columns for each gate, however the layer stores them.
class RecurrentWeights {
 public:
  explicit RecurrentWeights(const Failure& failure) {
    Index memory = 0;
    for (const Node& node : failure.graph.nodes) {
      const std::string& name = node.weight.tensor;
      if (node.op != Op::product || failure.subject.layer->tensor(name).content != Content::weight) continue;
      if (!contains(names_, name)) {
        memory += names_.empty() ? 0 : failure.subject.find(names_.back())->size();
        names_.push_back(name);
      }
      views_.push_back(node.weight);
      views_.back().first += memory;
      columns_ += node.weight.columns;
    }
  }

  const std::string& first_name() const { return names_.front(); }
  const std::string& last_name() const { return names_.back(); }
  Index rows() const { return views_.front().rows; }
  Index columns() const { return columns_; }
  /// Of the first matrix, where the candidate has one of its own.
  Index first_columns() const { return views_.front().columns; }

  /// Where element (i, j) lies when the tensors follow one another in memory.
  Index position(Index i, Index j) const {
    return j < first_columns() ? views_.front().at(i, j) : views_.back().at(i, j - first_columns());
  }

  /// Supposes that the kernel takes element (i, j) from the position source(i, j), and puts its gradient
  /// there.
  bool reread(Variant& variant, const std::function<Index(Index, Index)>& source) const {
    std::vector<Index> sources(rows() * columns());
    for (Index i = 0; i < rows(); ++i) {
      for (Index j = 0; j < columns(); ++j) sources[position(i, j)] = source(i, j);
    }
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

  std::vector<std::string> names_;
  std::vector<WeightView> views_;
  Index columns_ = 0;
};

/// `roles` says, for each of our blocks in turn, what the kernel takes it for.
std::string misread_blocks(const Failure& failure, const std::string& what, const std::string& ours,
                           const std::string& roles) {
  const Convention convention = failure.names.convention();
  std::vector<std::string> read;
  std::vector<std::string> stored;
  for (const char block : block_order(*failure.subject.layer, ours, convention)) {
    read.push_back(failure.names.gate(roles.at(ours.find(block))));
    stored.push_back(failure.names.gate(block));
  }
  if (convention == Convention::paddle) return text(what, " blocks are ", join(read));
  return text("it takes the ", what, " blocks for ", join(read), ", but ", name_of(convention),
              " stores them as ", join(stored));
}

/// Calls `use` with each other order of the blocks: `from` gives, for each of ours, where the kernel takes it
/// from.
template <class Use>
void for_each_block_order(const std::string& blocks, const Use& use) {
  std::vector<Index> from(blocks.size());
  std::iota(from.begin(), from.end(), Index{0});
  while (std::next_permutation(from.begin(), from.end())) {
    std::string order = blocks;
    for (std::size_t block = 0; block < blocks.size(); ++block) order[from[block]] = blocks[block];
    use(from, order);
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
    failure.suppose(
        {"gate_order", misread_blocks(failure, "gate", input->blocks, order)}, [&](Variant& variant) {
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
  for_each_block_order(layer.tensor("peephole").blocks, [&](const std::vector<Index>& from,
                                                            const std::string& order) {
    failure.suppose({"peephole_order",
                     misread_blocks(failure, "peephole", layer.tensor("peephole").blocks, order), "peephole"},
                    [&](Variant& variant) {
                      variant.change_with_gradient("peephole", block_mover(from, width));
                      return true;
                    });
  });
}

void try_weight_layouts(Failure& failure) {
  if (!failure.subject.layer->recurrent || failure.subject.layer->hides_state()) return;
  const RecurrentWeights weights(failure);
  const Index width = weights.rows();
  const Index gates = weights.first_columns();
  std::string site = gates == weights.columns() ? weights.first_name() : "";
  const auto suppose = [&](const char* id, const std::string& words,
                           const std::function<Index(Index, Index)>& source) {
    failure.suppose({id, words, site}, [&](Variant& variant) { return weights.reread(variant, source); });
  };
  suppose("weight_transposed", "the recurrent weight is read as [gates * D, D], which is transposed",
          [&](Index i, Index j) { return j * width + i; });
  if (width != failure.sizes['D']) return;
  suppose("weight_transposed", "each gate's D x D block of the recurrent weight is transposed",
          [&](Index i, Index j) { return weights.position(j % width, j / width * width + i); });
  if (gates == weights.columns()) return;
  site = weights.last_name();
  suppose("weight_transposed", "the candidate's weight is transposed",
          [&](Index i, Index j) { return j < gates ? weights.position(i, j) : j * width + i; });
  site = weights.first_name();
  suppose("weight_transposed", "the weight of the gates u and r is transposed",
          [&](Index i, Index j) { return j < gates ? j * width + i : weights.position(i, j); });
  suppose("weight_interleaved",
          "the weights are read as rows of 3D, not as gate_weight followed by state_weight",
          [&](Index i, Index j) { return i * weights.columns() + j; });
}

void try_lost_tensors(Failure& failure) {
  for (const auto& entry : failure.subject.tensors) {
    const std::string& name = entry.first;
    const TensorSpec& spec = failure.subject.layer->tensor(name);
    if (!spec.optional || spec.content == Content::input_weight || spec.extra) continue;
    failure.reach = spec.rows == Rows::sequence ? Reach::batch : Reach::step;
    for (const double factor : {0, 2}) {
      failure.suppose(
          {(factor == 0 ? "ignored:" : "doubled:") + name,
           failure.names.tensor(name) + (factor == 0 ? " is ignored" : " is counted twice"), name},
          [&](Variant& variant) {
            Tensor& tensor = *variant.input(name);
            for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, factor == 0 ? 0 : factor * tensor.get(i));
            if (spec.switches && factor == 0) variant.subject.tensors.erase(name);
            variant.forget_gradient(name);
            return true;
          });
    }
  }
}

void try_misplaced_terms(Failure& failure) {
  failure.reach = Reach::step;
  if (failure.subject.find("state_bias") != nullptr) {
    failure.suppose(
        {"state_bias_outside_reset",
         failure.names.tensor("state_bias") + " is added outside the reset gate's product", "candidate"},
        [](Variant& variant) {
          move_state_bias(variant);
          return true;
        });
  }
  if (failure.subject.find("peephole") == nullptr || failure.subject.find("input_weight") != nullptr) return;
  failure.suppose({"peephole_old_cell", "the output gate's peephole looks at the old cell", "output_gate"},
                  [&](Variant& variant) {
                    const Index width = failure.sizes['D'];
                    const Tensor* cell = find(variant.result, "cell");
                    if (cell == nullptr) return false;
                    variant.widen();
                    const std::vector<RowPlace> places =
                        row_places(variant.subject, failure.subject.layer->tensor("cell"));
                    const Tensor* c0 = variant.input("c0");
                    Tensor& input = *variant.input("input");
                    Tensor& peephole = *variant.input("peephole");
                    for (Index j = 0; j < width; ++j) {
                      for (Index row = 0; row < input.rows(); ++row) {
                        double previous = c0 != nullptr ? c0->get(places[row].sequence * width + j) : 0;
                        if (places[row].step > 0)
                          previous =
                              cell->get((failure.subject.attributes.reverse ? row + 1 : row - 1) * width + j);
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
  failure.accept({"bias_after_activation", "bias is added after the activation, not before it", "output"});
}

void try_transposed_product(Failure& failure) {
  const Node& product = failure.graph[failure.graph.outputs.front().parts.front()];
  if (product.op != Op::outer) return;
  const Index m = failure.graph[product.operands[0]].width;
  const Index k = failure.graph[product.operands[1]].width;
  failure.suppose(
      {"product_transposed",
       failure.failed("output")
           ? "the product is transposed: output[b, j * M + i] holds left[b, i] * right[b, j]"
           : "backward reads grad_output transposed, as [K, M]"},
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
  if (failure.subject.layer->is_network()) return try_lost_tensors(failure);
  try_block_orders(failure);
  try_weight_layouts(failure);
  try_lost_tensors(failure);
  try_misplaced_terms(failure);
  try_late_bias(failure);
  try_transposed_product(failure);
}

}  // namespace seqparity::diagnosis
