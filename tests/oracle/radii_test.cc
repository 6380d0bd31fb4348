#include <gtest/gtest.h>
#include <fstream>
#include <sstream>

#include "formats/files.h"
#include "oracle/bounds.h"

namespace seqparity {
namespace {

// Each line of radii.txt has a golden file, a contract, what anchors the bound, and then for each returned
// tensor the sum of the radii that the hand-derived bounds of the first release gave it. Never rewrite it to
// get green.
TEST(Radii, StayCloseToThoseDerivedByHand) {
  std::ifstream pinned(SEQPARITY_SOURCE_DIR "/tests/oracle/radii.txt");
  int lines = 0;
  for (std::string line; std::getline(pinned, line); ++lines) {
    std::istringstream fields(line);
    std::string file, contract, anchored;
    fields >> file >> contract >> anchored;
    const Golden golden = read_golden(SEQPARITY_SOURCE_DIR "/golden/cases/" + file + ".safetensors");
    Result anchors = golden.expected;
    std::erase_if(anchors,
                  [&](const auto& entry) { return anchored != "everything" && entry.first != anchored; });
    const oracle::Bounds bounds =
        oracle::bounds_for(golden.subject, golden.subject.wanted, anchors, parse_contract(contract));
    for (const auto& [name, bound] : bounds.tensors) {
      double then = 0, now = 0;
      ASSERT_TRUE(fields >> then) << line;
      for (const oracle::Ball& ball : bound.balls.cells()) now += ball.rad;
      EXPECT_NEAR(std::min(now, 1e30), then, then / 10) << name << " in " << line;
    }
  }
  EXPECT_EQ(lines, 96);
}

}  // namespace

}  // namespace seqparity
