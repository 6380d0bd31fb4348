// limits_worker THREADS: what the machine can do at best. The job "fma" is WIDTH float32 multiply-adds on
// registers, and the job "copy" is memcpy of WIDTH bytes. The threads share the work.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limits_worker.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <cstring>
#include <memory>

#include "optimized/cpu/threads.h"
#include "worker.h"

HWY_BEFORE_NAMESPACE();
namespace seqparity::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Twelve independent chains hide the latency of up to three units.
float multiply_adds(std::int64_t count, float factor) {
  const hn::ScalableTag<float> tag;
  const auto x = hn::Set(tag, factor);
  auto a = hn::Set(tag, 1), b = hn::Set(tag, 2), c = hn::Set(tag, 3), d = hn::Set(tag, 4);
  auto e = hn::Set(tag, 5), f = hn::Set(tag, 6), g = hn::Set(tag, 7), h = hn::Set(tag, 8);
  auto i = hn::Set(tag, 9), j = hn::Set(tag, 10), k = hn::Set(tag, 11), l = hn::Set(tag, 12);
  for (std::int64_t left = count / static_cast<std::int64_t>(12 * hn::Lanes(tag)); left > 0; --left) {
    a = hn::MulAdd(x, x, a), b = hn::MulAdd(x, x, b), c = hn::MulAdd(x, x, c), d = hn::MulAdd(x, x, d);
    e = hn::MulAdd(x, x, e), f = hn::MulAdd(x, x, f), g = hn::MulAdd(x, x, g), h = hn::MulAdd(x, x, h);
    i = hn::MulAdd(x, x, i), j = hn::MulAdd(x, x, j), k = hn::MulAdd(x, x, k), l = hn::MulAdd(x, x, l);
  }
  return hn::GetLane(hn::Add(hn::Add(hn::MulAdd(a, b, c), hn::MulAdd(d, e, f)),
                             hn::Add(hn::MulAdd(g, h, i), hn::MulAdd(j, k, l))));
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace seqparity::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace seqparity::bench {

HWY_EXPORT(multiply_adds);
HWY_EXPORT(target_name);

Run prepare(const Job& job, int threads) {
  const std::int64_t share = job.width / threads;
  if (job.layer == "fma") {
    return [=] {
      optimized::run_on_threads(threads, [&](int) {
        volatile float unknown = 0.001F;
        unknown = HWY_DYNAMIC_DISPATCH(multiply_adds)(share, unknown);
      });
    };
  }
  const auto memory = std::make_shared<std::vector<char>>(2 * job.width, 1);
  return [=, size = job.width] {
    optimized::run_on_threads(threads, [&](int thread) {
      std::memcpy(memory->data() + size + thread * share, memory->data() + thread * share, share);
    });
  };
}

}  // namespace seqparity::bench

int main(int count, char** arguments) try {
  using namespace seqparity::bench;
  if (count != 2) throw std::runtime_error("usage: limits_worker THREADS");
  const int threads = std::stoi(arguments[1]);
  serve(HWY_DYNAMIC_DISPATCH(target_name)(), [&](const Job& job) { return prepare(job, threads); });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
#endif
