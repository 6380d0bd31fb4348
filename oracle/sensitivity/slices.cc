#include "oracle/sensitivity/slices.h"

#include <algorithm>
#include <atomic>
#include <future>

namespace seqparity::oracle {
namespace {

/// One sequence, and one of `heads` equal parts of every row.
class Slice {
 public:
  Slice(const Case& whole, Index heads, Index number)
      : whole_(whole), heads_(heads), head_(number % heads), sequence_(number / heads) {
    const Offsets offsets = whole.find(whole.layer->ragged_input().offsets)->indices();
    first_row_ = offsets[sequence_];
    rows_ = offsets[sequence_ + 1] - first_row_;
  }

  Index rows() const { return rows_; }

  /// Calls visit(position in the slice's tensor, position in the whole one).
  template <class Visit>
  void for_each(const std::string& name, Index columns, const Visit& visit) const {
    const bool is_ragged = whole_.layer->tensor(name).rows == Rows::ragged;
    const Index width = columns / heads_;
    for (Index row = 0; row < (is_ragged ? rows_ : 1); ++row) {
      const Index first = (is_ragged ? first_row_ + row : sequence_) * columns + head_ * width;
      for (Index j = 0; j < width; ++j) visit(row * width + j, first + j);
    }
  }

  Tensors cut(const Tensors& tensors) const {
    Tensors parts;
    for (const auto& entry : tensors) {
      const TensorSpec& spec = whole_.layer->tensor(entry.first);
      const Tensor& all = entry.second;
      Tensor& part = parts[spec.name] =
          spec.integer()
              ? Tensor::of_indices({0, rows_})
              : Tensor(all.dtype(), {spec.rows == Rows::ragged ? rows_ : 1, all.columns() / heads_});
      if (!spec.integer())
        for_each(spec.name, all.columns(), [&](Index to, Index from) { part.set(to, element(all, from)); });
    }
    return parts;
  }

  Case subject() const {
    Case part(*whole_.layer, whole_.dtype);
    part.attributes = whole_.attributes;
    for (const AttributeSpec& spec : part.layer->attributes) {
      if (spec.symbol == part.layer->heads && heads_ > 1) spec.set(part.attributes, "1");
    }
    part.accumulate = whole_.accumulate;
    part.tensors = cut(whole_.tensors);
    part.initial = cut(whole_.initial);
    return part;
  }

 private:
  const Case& whole_;
  Index heads_, head_, sequence_;
  Index first_row_ = 0, rows_ = 0;
};

Index heads_apart(const Case& subject, const Graph* equations) {
  return equations != nullptr ? 1 : subject.layer->sizes_from(subject.attributes)[subject.layer->heads];
}

std::vector<Slice> slices_of(const Case& subject, const Graph* equations) {
  const Index heads = heads_apart(subject, equations);
  std::vector<Slice> slices;
  for (Index number = 0, count = sequence_count(subject) * heads; number < count; ++number)
    slices.emplace_back(subject, heads, number);
  return slices;
}

bool has_only_numbers(const Case& subject) {
  return std::all_of(subject.tensors.begin(), subject.tensors.end(),
                     [](const auto& entry) { return is_finite(entry.second); });
}

}  // namespace

Slices::Slices(const Case& subject, const Result& result, const Contract& contract, const Graph* equations,
               Progress progress, int threads)
    : subject_(subject),
      result_(result),
      contract_(contract),
      equations_(equations),
      progress_(std::move(progress)),
      threads_(threads) {
  if (!subject.layer->hides_state())
    whole_ = std::make_unique<Linearisation>(subject, result, contract, equations, progress_);
}

double Slices::memory(const Case& subject, const Contract& contract, const Graph* equations) {
  if (!subject.layer->hides_state()) return Linearisation::memory(subject);
  Sizes sizes = validate(subject);
  sizes[subject.layer->heads] /= heads_apart(subject, equations);
  sizes['T'] = 0;
  for (const Slice& slice : slices_of(subject, equations)) sizes['T'] = std::max(sizes['T'], slice.rows());

  const bool backward = subject.wants_backward();
  const Graph graph = Linearisation::graph_for(subject, sizes, contract, equations, backward);
  const double steps = std::ceil(static_cast<double>(sizes['T']) / static_cast<double>(graph.chunk));
  // A value and an adjoint for each element. A node has a site too, and a leaf is kept for every step.
  double cells = 0;
  for (const Node& node : graph.nodes) {
    const bool is_kept = node.operands.empty() && node.op != Op::constant;
    cells += static_cast<double>(node.width) * (3 + (is_kept ? (node.op == Op::rows ? 4 : 2) * steps : 0));
  }
  return sizeof(Lanes) * cells;
}

const Graph& Slices::graph_of(const Case& slice) {
  const std::lock_guard lock(graphs_mutex_);
  const Index rows = slice.find(slice.layer->ragged_input().name)->rows();
  const auto [entry, is_new] = graphs_.try_emplace(std::min(rows, contract_.chunk));
  if (!is_new) return entry->second;
  const bool backward = std::any_of(result_.begin(), result_.end(), [&](const auto& returned) {
    return slice.layer->tensor(returned.first).role == Role::gradient;
  });
  return entry->second = Linearisation::graph_for(slice, validate(slice), contract_, equations_, backward);
}

std::pair<std::unique_ptr<Linearisation>, Estimates> Slices::linearised(const Case& slice,
                                                                        const Result& result) {
  for (bool may_have_exact_backward = true;; may_have_exact_backward = false) {
    auto part = std::make_unique<Linearisation>(slice, result, contract_, &graph_of(slice), Progress(),
                                                may_have_exact_backward);
    Estimates estimates = part->estimates();
    if (!part->lost_exact_backward()) return {std::move(part), std::move(estimates)};
  }
}

void Slices::in_parallel(Index count, const std::function<void(Index)>& work) {
  std::atomic<Index> next = 0;
  const auto take_turns = [&](bool reports) {
    for (Index number = next++; number < count; number = next++) {
      if (reports && progress_) progress_(static_cast<double>(number) / static_cast<double>(count));
      work(number);
    }
  };
  std::vector<std::future<void>> others;
  for (Index thread = 1; thread < std::min<Index>(threads_, count); ++thread)
    others.push_back(std::async(std::launch::async, take_turns, false));
  take_turns(true);
  for (std::future<void>& other : others) other.get();
}

Estimates Slices::estimates() {
  if (whole_) return whole_->estimates();
  Estimates all;
  for (const auto& [name, tensor] : result_) all[name].assign(tensor.size(), {.variance = kInfinity});
  const std::vector<Slice> slices = slices_of(subject_, equations_);
  in_parallel(std::ssize(slices), [&](Index number) {
    const Slice& slice = slices[number];
    const Case subject = slice.subject();
    if (!has_only_numbers(subject)) return;
    const Result result = slice.cut(result_);
    const Estimates own = linearised(subject, result).second;
    for (const auto& entry : own) {
      std::vector<Estimate>& cells = all.at(entry.first);
      slice.for_each(entry.first, result_.at(entry.first).columns(),
                     [&](Index from, Index to) { cells[to] = entry.second[from]; });
    }
  });
  return all;
}

Allowance Slices::allowance(const Probes& probes, const Estimates& estimates) {
  if (whole_) return whole_->allowance(probes, estimates);
  const std::vector<Slice> slices = slices_of(subject_, equations_);
  std::vector<Allowance> parts(slices.size());
  in_parallel(std::ssize(slices), [&](Index number) {
    const Slice& slice = slices[number];
    Result result = slice.cut(result_);
    Probes own;
    for (const auto& entry : probes) {
      std::vector<Lanes> weights(result.at(entry.first).size());
      slice.for_each(entry.first, result_.at(entry.first).columns(),
                     [&](Index to, Index from) { weights[to] = entry.second[from]; });
      if (std::any_of(weights.begin(), weights.end(), [](const Lanes& weight) { return weight != Lanes{}; }))
        own[entry.first] = std::move(weights);
    }
    if (own.empty()) return;
    // Forward needs no gradient, but which values of backward are exact depends on all that is asked of it.
    const auto is_gradient = [&](const auto& entry) {
      return subject_.layer->tensor(entry.first).role == Role::gradient;
    };
    if (std::none_of(own.begin(), own.end(), is_gradient)) std::erase_if(result, is_gradient);
    const Case subject = slice.subject();
    const auto [part, estimated] = linearised(subject, result);
    parts[number] = part->allowance(own, estimated);
  });
  Allowance total;
  for (const Allowance& part : parts) total += part;
  return total;
}

}  // namespace seqparity::oracle
