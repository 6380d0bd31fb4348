#include "formats/document.h"
#include "tests/formats/samples.h"

// That the files of format 1 open whole. tests/cli/format1_test.py shows that they still work.

namespace seqparity {
namespace {

Document document_in(const fs::path& path) { return parse_document(read_file(path), default_memory_limit()); }

/// A later release may write more, such as a new attribute.
void expect_nothing_lost(const fs::path& original, const fs::path& rewritten) {
  const Document old = document_in(original);
  const Document now = document_in(rewritten);
  EXPECT_THAT(now.metadata, ::testing::IsSupersetOf(old.metadata)) << original;
  EXPECT_TRUE(now.tensors == old.tensors) << original;
}

TEST(FormatOne, CasesKeepEveryKeyAndTensor) {
  const Scratch scratch;
  Metadata seen;
  for (const fs::path& path : fs::directory_iterator(frozen("cases"))) {
    write_case(scratch / path.filename(), read_case(path));
    expect_nothing_lost(path, scratch / path.filename());
    seen.merge(document_in(path).metadata);
  }
  for (const char* key : {"format", "layer", "dtype", "convention", "layout", "wanted", "inference",
                          "accumulate", "threads", "placement", "contract", "property", "seed", "data"}) {
    EXPECT_TRUE(seen.contains(key)) << key;
  }
}

TEST(FormatOne, EachFormOfAResultKeepsEveryTensor) {
  const Scratch scratch;
  const Case subject = read_case(frozen("cases/gru.json"));
  for (const char* form : {"right.safetensors", "right.json", "right"}) {
    write_result(scratch / form, read_result(frozen("results") / form, subject));
    expect_nothing_lost(
        frozen(text("results/right", fs::path(form).extension() == ".json" ? ".json" : ".safetensors")),
        scratch / form);
  }
}

TEST(FormatOne, GoldenFilesKeepEveryKeyAndTensor) {
  const Scratch scratch;
  for (const char* layer : {"gru", "gated_recurrent", "lstm", "lstm_step", "seq_concat", "outer_product"}) {
    const fs::path path = frozen(text("golden/", layer, "-float32-width_1.safetensors"));
    write_file(scratch / layer, encode_golden(read_golden(path)));
    expect_nothing_lost(path, scratch / layer);
  }
}

}  // namespace
}  // namespace seqparity
