#include "tests/oracle/rules/layers.h"
#include "layers/all.h"
#include "tests/oracle/rules/cell_activation.h"

namespace seqparity::simulated {
namespace {

using Row = std::vector<Value>;

class LayerRun {
 public:
  LayerRun(Kernel& kernel, const Case& subject)
      : kernel_(kernel), subject_(subject), attributes_(subject.attributes) {
    for (const auto& [name, tensor] : subject.tensors) {
      for (const double value : tensor.values()) in_[name].push_back(kernel.input(value));
    }
  }

  Held gru();
  Held lstm();
  Held rnn();
  Held outer_product();

 private:
  Index columns(const std::string& name) const { return subject_.find(name)->columns(); }

  Row row(const std::string& name, Index i) const {
    const auto first = in_.at(name).begin() + i * columns(name);
    return {first, first + columns(name)};
  }

  /// Element j of left @ weight.
  Dot times(const Row& left, const std::string& weight, Index j) const {
    Dot dot;
    for (Index k = 0; k < std::ssize(left); ++k) dot.emplace_back(left[k], row(weight, k)[j]);
    return dot;
  }

  /// Element i of left @ transpose(weight), with the columns of `left` from `first` on.
  Dot times_transposed(const Row& left, const std::string& weight, Index i, Index first = 0) const {
    Dot dot;
    for (const Value& element : row(weight, i)) dot.emplace_back(left[first++], element);
    return dot;
  }

  void add_to_weight_gradient(const std::string& weight, const Row& left, const Row& right, Index first = 0) {
    std::vector<Addends>& sums = reductions_["grad_" + weight];
    sums.resize(in_.at(weight).size(), {{}, {Dot()}});
    for (Index at = 0; at < std::ssize(sums); ++at)
      sums[at].products[0].emplace_back(left[at / columns(weight)], right[first + at % columns(weight)]);
  }

  void add_to_row_sum(const std::string& name, const Row& terms) {
    reductions_[name].resize(terms.size());
    for (std::size_t j = 0; j < terms.size(); ++j) reductions_[name][j].terms.push_back(terms[j]);
  }

  void prepend(const std::string& name, const Row& values) {
    out_[name].insert(out_[name].begin(), values.begin(), values.end());
  }

  Addends projected(Index step, Index j) {
    if (!in_.contains("bias")) return {{row("input", step)[j]}};
    if (!in_.contains("input_weight")) return {{kernel_.operand(row("input", step)[j]), in_["bias"][j]}};
    return {{in_["bias"][j]}, {times(row("input", step), "input_weight", j)}};
  }

  void project_back(Index step, const Row& gradients) {
    if (in_.contains("bias")) add_to_row_sum("grad_bias", gradients);
    if (!in_.contains("input_weight")) return prepend("grad_input", gradients);
    add_to_weight_gradient("input_weight", row("input", step), gradients);
    Row back;
    for (Index i = 0; i < columns("input"); ++i)
      back.push_back(kernel_.sum({{}, {times_transposed(gradients, "input_weight", i)}}));
    prepend("grad_input", back);
  }

  /// The function that an attribute names. Nothing bounds its argument here.
  Value activate(const std::string& attribute, Value x) {
    const CellActivation activation(kernel_, attributes_.function(attribute), attributes_.clip, x, false);
    activations_.emplace(std::pair(attribute, activation.value().step), activation);
    return activation.value();
  }
  Value gate(const Addends& addends) { return activate("gate_activation", kernel_.sum(addends)); }
  /// `factors` times the slope where activate() gave y.
  Value gradient(Factors factors, const std::string& attribute, Value y) {
    return activations_.at({attribute, y.step}).gradient(std::move(factors));
  }

  /// (1 - u) * from + u * to, from either end or from neither.
  Value blend(Value u, Value from, Value to) {
    switch (kernel_.below(4)) {
      case 0:
        return kernel_.formula({{{{from}}, {{u, from}, true}, {{u, to}}}});
      case 1:
        return kernel_.formula({{{{kernel_.exact(1) - u, from}}, {{u, to}}}});
      case 2:
        return kernel_.formula({{{{from}}, {{u, to - from}}}});
      default:
        return kernel_.formula({{{{to}}, {{kernel_.exact(1) - u, from - to}}}});
    }
  }

  void close(const std::string& name, const std::vector<Addends>& carry) {
    for (const Addends& addends : carry) out_[name].push_back(kernel_.sum(addends));
  }

  Held finish() {
    for (const auto& [name, sums] : reductions_) {
      for (const Addends& addends : sums) out_[name].push_back(kernel_.reduction(addends));
    }
    return out_;
  }

  Kernel& kernel_;
  const Case& subject_;
  const Attributes& attributes_;
  Held in_, out_;
  std::map<std::pair<std::string, int>, CellActivation> activations_;
  std::map<std::string, std::vector<Addends>> reductions_;
};

Held LayerRun::gru() {
  struct Step {
    Row previous, gates, reset, linear;
  };
  const Index width = columns("h0");
  const bool late = attributes_.linear_before_reset, origin = attributes_.origin_mode;
  std::vector<Step> steps(subject_.find("input")->rows());
  Row hidden = in_["h0"];
  for (Index t = 0; t < std::ssize(steps); ++t) {
    auto& [previous, gates, reset, linear] = steps[t];
    previous = hidden;
    for (Index j = 0; j < 2 * width; ++j) {
      Addends addends = projected(t, j);
      addends.products.push_back(times(previous, "gate_weight", j));
      gates.push_back(gate(addends));
    }
    for (Index j = 0; j < width; ++j) reset.push_back(kernel_.product(gates[width + j], previous[j]));
    for (Index j = 0; j < width; ++j) {
      Addends addends = projected(t, 2 * width + j);
      if (late) {
        linear.push_back(kernel_.sum({{in_["state_bias"][j]}, {times(previous, "state_weight", j)}}));
        addends.terms.push_back(kernel_.product(gates[width + j], linear[j]));
      } else {
        addends.products.push_back(times(reset, "state_weight", j));
      }
      const Value c = gates.emplace_back(activate("activation", kernel_.sum(addends)));
      hidden[j] = origin ? blend(gates[j], c, previous[j]) : blend(gates[j], previous[j], c);
      out_["hidden"].push_back(hidden[j]);
      out_["batch_reset_hidden_prev"].push_back(reset[j]);
    }
    out_["batch_gate"].insert(out_["batch_gate"].end(), gates.begin(), gates.end());
  }

  std::vector<Addends> carry(width);
  for (Index t = std::ssize(steps) - 1; t >= 0; --t) {
    const auto& [previous, gates, reset, linear] = steps[t];
    Row back(3 * width), d_linear;
    for (Index j = 0; j < width; ++j) {
      carry[j].terms.push_back(row("grad_hidden", t)[j]);
      const Polynomial dh = just(kernel_.sum(carry[j]));
      const Value u = gates[j], c = gates[2 * width + j], p = previous[j];
      back[j] = gradient({dh, origin ? difference(p, c) : difference(c, p)}, "gate_activation", u);
      back[2 * width + j] = gradient({dh, origin ? complement(u) : just(u)}, "activation", c);
      carry[j] = {{kernel_.formula({dh, origin ? just(u) : complement(u)})}};
    }
    for (Index j = 0; j < width; ++j) {
      const Value r = gates[width + j];
      const Value outer = late ? back[2 * width + j]
                               : kernel_.sum({{}, {times_transposed(back, "state_weight", j, 2 * width)}});
      back[width + j] = gradient({just(outer), just(late ? linear[j] : previous[j])}, "gate_activation", r);
      (late ? d_linear : carry[j].terms).push_back(kernel_.product(outer, r));
    }
    for (Index j = 0; j < width; ++j) {
      if (late) carry[j].products.push_back(times_transposed(d_linear, "state_weight", j));
      carry[j].products.push_back(times_transposed(back, "gate_weight", j));
    }
    project_back(t, back);
    add_to_weight_gradient("gate_weight", previous, back);
    if (late) {
      add_to_weight_gradient("state_weight", previous, d_linear);
      add_to_row_sum("grad_state_bias", d_linear);
    } else {
      add_to_weight_gradient("state_weight", reset, back, 2 * width);
    }
  }
  close("grad_h0", carry);
  return finish();
}

Held LayerRun::lstm() {
  struct Element {
    Value previous, g, i, f, o, cell, squashed;
  };
  const Index width = columns("c0"), steps = subject_.find("input")->rows();
  const bool recurrent = in_.contains("weight"), projects = in_.contains("projection_weight");
  const bool coupled = attributes_.input_forget;
  const auto peeped = [&](Index block, Index j, Value factor) {
    return kernel_.product(in_["peephole"][block * width + j], factor);
  };
  oracle::Grid<Element> elements(steps, width);
  std::vector<Row> hidden = {recurrent ? in_["h0"] : Row()}, unprojected(steps);
  for (Index t = 0; t < steps; ++t) {
    for (Index j = 0; j < width; ++j) {
      const auto addends = [&](Index block, Value cell) {
        Addends all = projected(t, block * width + j);
        if (recurrent) all.products.push_back(times(hidden[t], "weight", block * width + j));
        if (block > 0) all.terms.push_back(peeped(block - 1, j, cell));
        return all;
      };
      auto& [previous, g, i, f, o, cell, squashed] = elements(t, j);
      previous = t == 0 ? in_["c0"][j] : elements(t - 1, j).cell;
      g = activate("activation", kernel_.sum(addends(0, previous)));
      i = gate(addends(1, previous));
      f = coupled ? kernel_.exact(1) - i : gate(addends(2, previous));
      cell = coupled ? blend(i, previous, g) : kernel_.formula({{{{g, i}}, {{f, previous}}}});
      o = gate(addends(3, cell));
      squashed = activate("state_activation", cell);
      out_["cell"].push_back(cell);
      unprojected[t].push_back(kernel_.product(o, squashed));
    }
    Row& next = hidden.emplace_back(projects ? Row() : unprojected[t]);
    for (Index j = 0; projects && j < columns("h0"); ++j)
      next.push_back(kernel_.sum({{}, {times(unprojected[t], "projection_weight", j)}}));
    out_["hidden"].insert(out_["hidden"].end(), next.begin(), next.end());
  }

  const Index hidden_width = columns("grad_hidden");
  std::vector<Addends> hidden_carry(hidden_width), cell_carry(width);
  for (Index t = steps - 1; t >= 0; --t) {
    Row back(4 * width), d_peephole(3 * width), d_hidden;
    const auto close_hidden = [&](Index j) {
      hidden_carry[j].terms.push_back(row("grad_hidden", t)[j]);
      return kernel_.sum(hidden_carry[j]);
    };
    for (Index j = 0; projects && j < hidden_width; ++j) d_hidden.push_back(close_hidden(j));
    if (projects) add_to_weight_gradient("projection_weight", unprojected[t], d_hidden);
    for (Index j = 0; j < width; ++j) {
      const auto& [previous, g, i, f, o, cell, squashed] = elements(t, j);
      const Polynomial dh =
          just(projects ? kernel_.sum({{}, {times_transposed(d_hidden, "projection_weight", j)}})
                        : close_hidden(j));
      const Value d_o = back[3 * width + j] = gradient({dh, just(squashed)}, "gate_activation", o);
      Row& terms = cell_carry[j].terms;
      terms.insert(terms.end(), {row("grad_cell", t)[j],
                                 gradient({dh, just(o)}, "state_activation", squashed), peeped(2, j, d_o)});
      const Value dc = kernel_.sum(cell_carry[j]);
      back[j] = gradient({just(dc), just(i)}, "activation", g);
      const Value d_i = back[width + j] =
          gradient({just(dc), coupled ? difference(g, previous) : just(g)}, "gate_activation", i);
      const Value d_f = back[2 * width + j] =
          coupled ? kernel_.exact(0) : gradient({just(dc), just(previous)}, "gate_activation", f);
      const Value kept = coupled ? kernel_.formula({just(dc), complement(i)}) : kernel_.product(dc, f);
      terms = {kept, peeped(0, j, d_i), peeped(1, j, d_f)};
      d_peephole[j] = kernel_.product(d_i, previous);
      d_peephole[width + j] = kernel_.product(d_f, previous);
      d_peephole[2 * width + j] = kernel_.product(d_o, cell);
    }
    project_back(t, back);
    add_to_row_sum("grad_peephole", d_peephole);
    if (!recurrent) continue;
    add_to_weight_gradient("weight", hidden[t], back);
    for (Index j = 0; j < hidden_width; ++j) hidden_carry[j] = {{}, {times_transposed(back, "weight", j)}};
  }
  if (recurrent) close("grad_h0", hidden_carry);
  close("grad_c0", cell_carry);
  return finish();
}

Held LayerRun::rnn() {
  const Index width = columns("h0"), steps = subject_.find("input")->rows();
  std::vector<Row> hidden(steps + 1);
  hidden[0] = in_["h0"];
  for (Index t = 0; t < steps; ++t) {
    for (Index j = 0; j < width; ++j) {
      Addends addends = projected(t, j);
      addends.products.push_back(times(hidden[t], "weight", j));
      out_["hidden"].push_back(hidden[t + 1].emplace_back(activate("activation", kernel_.sum(addends))));
    }
  }

  std::vector<Addends> carry(width);
  for (Index t = steps - 1; t >= 0; --t) {
    Row back;
    for (Index j = 0; j < width; ++j) {
      carry[j].terms.push_back(row("grad_hidden", t)[j]);
      const Value dh = kernel_.sum(carry[j]);
      const bool passes = attributes_.activation == Activation::identity && !attributes_.clip;
      back.push_back(passes ? dh : gradient({just(dh)}, "activation", hidden[t + 1][j]));
    }
    project_back(t, back);
    add_to_weight_gradient("weight", hidden[t], back);
    for (Index j = 0; j < width; ++j) carry[j] = {{}, {times_transposed(back, "weight", j)}};
  }
  close("grad_h0", carry);
  return finish();
}

Held LayerRun::outer_product() {
  const Index m = columns("left"), k = columns("right");
  reductions_["grad_left"].resize(m, {{}, {Dot()}});
  reductions_["grad_right"].resize(k, {{}, {Dot()}});
  for (Index at = 0; at < m * k; ++at) {
    const Value left = in_["left"][at / k], right = in_["right"][at % k], upstream = in_["grad_output"][at];
    out_["output"].push_back(kernel_.product(kernel_.operand(left), kernel_.operand(right)));
    reductions_["grad_left"][at / k].products[0].emplace_back(upstream, right);
    reductions_["grad_right"][at % k].products[0].emplace_back(upstream, left);
  }
  return finish();
}

}  // namespace

Held run_layer(Kernel& kernel, const Case& subject) {
  LayerRun run(kernel, subject);
  if (subject.layer == &outer_product_layer()) return run.outer_product();
  if (subject.layer == &rnn_layer()) return run.rnn();
  return subject.layer == &gru_layer() ? run.gru() : run.lstm();
}

}  // namespace seqparity::simulated
