#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "fuzz/classes.h"
#include "golden/manifest.h"
#include "golden/verify.h"
#include "reference/backend.h"

namespace seqparity {
namespace {

const std::vector<golden::File>& committed_files() {
  static const golden::Folder folder = golden::read_folder(SEQPARITY_SOURCE_DIR "/golden/cases");
  return folder.files;
}

TEST(Golden, CoverEveryAttributeValueInBothTypesInUnderThreeMegabytes) {
  std::set<std::tuple<const Layer*, DType, std::string>> covered;
  std::uintmax_t bytes = 0;
  for (const golden::File& file : committed_files()) {
    const Case& subject = file.contents.subject;
    for (const std::string& name : fuzz::classes_of(subject))
      covered.insert({subject.layer, subject.dtype, name});
    bytes += std::filesystem::file_size(file.path);
  }
  EXPECT_LT(bytes, 3'000'000);
  for (const Layer* layer : all_layers()) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      EXPECT_TRUE(covered.contains({layer, dtype, "width:17"}));
      for (const AttributeSpec& spec : layer->attributes) {
        for (const std::string& choice : spec.choices)
          EXPECT_TRUE(covered.contains({layer, dtype, spec.name + ":" + choice})) << choice;
      }
    }
  }
}

// What someone with no more than a file reader does.
TEST(Golden, TheirBoundsAreTightAndHoldACorrectKernel) {
  ASSERT_FALSE(committed_files().empty());
  for (const golden::File& file : committed_files()) {
    const Result result = run_directly(reference::backend(), file.contents.subject);
    for (const auto& [name, bound] : file.contents.bounds) {
      for (Index i = 0; i < bound.size(); ++i) {
        ASSERT_LE(std::abs(result.at(name).get(i) - file.contents.expected.at(name).get(i)), bound.get(i))
            << file.path << name;
        ASSERT_LT(bound.get(i), bound.dtype() == DType::float32 ? 2e-3 : 2e-11) << file.path << name;
      }
    }
  }
}

TEST(Golden, TheHashIsSha256) {
  EXPECT_EQ(golden::sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace seqparity
