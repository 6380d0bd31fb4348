// Prints the contents of hashes.txt as the `cpu` backend computes them, and its SIMD target on stderr.

#include <cstdio>
#include <exception>

#include "optimized/cpu/backends.h"
#include "tests/optimized/hash_cases.h"

int main() try {
  const seqparity::Backend backend = seqparity::cpu::backend();
  std::fprintf(stderr, "target: %s\n", backend.code_path.c_str());
  for (const std::string& line : seqparity::testing::hash_lines(backend, 2)) std::puts(line.c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
