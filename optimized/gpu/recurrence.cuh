#pragma once

#include <type_traits>

#include "optimized/gpu/resident.cuh"
#include "optimized/gpu/tiled_phase.cuh"

// Runs a program in one of three ways: resident in one launch, with one tiled launch a phase, or with one
// cuBLAS product and one gate kernel a phase. The scratch rows are in rank order, so those of the sequences
// that are still running are one matrix: the program's own loads and stores are the sequence-to-batch copy.

namespace seqparity::gpu {

template <class T, class Program>
struct StartLanes {
  Turn<T, Program> turn;

  SEQPARITY_DEVICE void operator()(Index rank, Index column) const {
    turn.program.start(turn.lane(rank, column));
  }
};

template <class T, class Program>
struct FinishLanes {
  Turn<T, Program> turn;
  const T* products;
  int count;  ///< Of blocks in a row of `products`.

  SEQPARITY_DEVICE void operator()(Index rank, Index column) const {
    const Index pitch = turn.plan.pitch;
    turn.program.finish(turn.lane(rank, column), turn.step, turn.phase,
                        gather_chains(products + rank * count * pitch + column, pitch, count));
  }
};

template <class T, class Program>
void run_blas_phase(Blas& blas, cudaStream_t stream, const Turn<T, Program>& turn, T* products) {
  const Plan<T>& plan = turn.plan;
  const Phase& phase = plan.phases[turn.phase];
  const int count = plan.backward ? 1 : phase.chains;
  blas.multiply<T>(stream,
                   {.rows = turn.live,
                    .columns = count * plan.pitch,
                    .depth = phase.chains / count * plan.pitch,
                    .left = {turn.scratch + plan.operand(phase, turn.step, 0), plan.row_size()},
                    .right = {plan.block(phase.first_block), plan.depth_stride()},
                    .out = products},
                   false);
  for_each(stream, turn.live, plan.width, FinishLanes<T, Program>{turn, products, count});
}

template <class... Values>
void append_bytes(std::string& key, const Values&... values) {
#ifndef __CUDACC__  // nvcc's front end denies this of the programs, though their layout is the host's.
  static_assert((std::has_unique_object_representations_v<Values> && ...), "padding would spoil the key");
#endif
  (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

/// `plan` must be the queue's latest.
template <class T, class Program>
void run_recurrence(Queue& queue, const Plan<T>& plan, const Program& program) {
  Blas* blas = queue.blas();
  if (blas == nullptr && run_resident(queue, plan, program)) return;

  const BatchLayout& layout = queue.layout;
  Turn<T, Program> turn{plan, program, queue.scratch<T>(plan.sequences * plan.row_size())};
  T* products = blas ? queue.scratch<T>(layout.live(0) * plan.blocks * plan.pitch) : nullptr;
  queue.clear(Vector<T>(turn.scratch, plan.sequences * plan.row_size()));
  for_each(queue.stream(), plan.sequences, plan.width, StartLanes<T, Program>{turn});

  const auto enqueue_steps = [&](cudaStream_t stream) {
    for (Index done = 0; done < layout.steps(); ++done) {
      turn.step = plan.backward ? layout.steps() - 1 - done : done;
      turn.live = layout.live(turn.step);
      for (turn.phase = 0; turn.phase < plan.phase_count; ++turn.phase) {
        blas ? run_blas_phase(*blas, stream, turn, products) : run_tiled_phase(stream, turn);
      }
    }
  };
  constexpr Index kFewestStepsInGraph = 4;
  if (layout.steps() < kFewestStepsInGraph) return enqueue_steps(queue.stream());

  std::string& key = queue.graph_key;
  key.clear();
  append_bytes(key, &run_recurrence<T, Program>, plan, program, turn.scratch, products);
  for (const Index first_row : layout.batch_offsets) append_bytes(key, first_row);
  queue.graphs().run(queue.stream(), key, std::cref(enqueue_steps));
}

}  // namespace seqparity::gpu
