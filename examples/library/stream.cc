// stream MODEL.safetensors [PREFIX]: runs a float32 torch.nn.LSTM of any depth, in one direction and without
// a projection. It reads a step's input from the standard input, prints the step's output, and so on.

#include <seqparity/optimized/cpu/stream.h>

#include <cstdint>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace {

using namespace seqparity;

/// The size of a JSON header, the header, and the tensors' bytes.
class SafeTensors {
 public:
  explicit SafeTensors(const std::string& path) : file_(path, std::ios::binary) {
    file_.read(reinterpret_cast<char*>(&header_size_), sizeof(header_size_));
    if (!file_ || file_.peek() != '{') throw Error(path + " is missing, or is not a safetensors file");
    file_ >> header_;
  }

  bool has(const std::string& name) const { return header_.contains(name); }

  std::vector<float> read(const std::string& name) {
    if (!has(name) || header_[name].at("dtype") != "F32")
      throw Error("the file has no float32 tensor " + name);
    const auto [begin, end] = header_[name].at("data_offsets").get<std::pair<Index, Index>>();
    std::vector<float> values((end - begin) / sizeof(float));
    file_.seekg(static_cast<Index>(sizeof(header_size_) + header_size_) + begin);
    file_.read(reinterpret_cast<char*>(values.data()), static_cast<Index>(values.size() * sizeof(float)));
    if (!file_) throw Error("the file ends before " + name + " does");
    return values;
  }

  Index rows_of(const std::string& name) const { return header_.at(name).at("shape").at(0); }

 private:
  std::ifstream file_;
  std::uint64_t header_size_ = 0;
  nlohmann::json header_;
};

/// PyTorch has a row for each gate's unit, in blocks i, f, g, o. Lstm has a column, in blocks g, i, f, o.
std::vector<float> converted(const std::vector<float>& theirs, Index width) {
  const Index rows = std::ssize(theirs) / (4 * width);
  std::vector<float> ours(theirs.size());
  for (Index column = 0; column < 4 * width; ++column) {
    const Index unit = column < 3 * width ? (column + 2 * width) % (3 * width) : column;
    for (Index row = 0; row < rows; ++row) ours[row * 4 * width + column] = theirs[unit * rows + row];
  }
  return ours;
}

cpu::Stream<float> layer_of(SafeTensors& file, const std::string& prefix, int layer) {
  const auto name = [&](const char* kind) { return prefix + kind + "_l" + std::to_string(layer); };
  const std::vector<float> recurrent = file.read(name("weight_hh"));
  if (file.has(name("weight_hh") + "_reverse") || file.has(name("weight_hr")))
    throw Error("this example takes neither two directions nor a projection");
  const Index width = file.rows_of(name("weight_hh")) / 4;
  if (width == 0 || std::ssize(recurrent) != 4 * width * width)
    throw Error(name("weight_hh") + " is not an LSTM's");
  const std::vector<float> weight = converted(recurrent, width);
  const std::vector<float> input_weight = converted(file.read(name("weight_ih")), width);
  std::vector<float> bias(4 * width);
  for (const char* kind : {"bias_ih", "bias_hh"}) {
    if (!file.has(name(kind))) continue;
    const std::vector<float> half = converted(file.read(name(kind)), width);
    for (Index i = 0; i < 4 * width; ++i) bias[i] += half.at(i);
  }
  return cpu::Stream(
      Lstm<float>{.input_weight = {input_weight.data(), std::ssize(input_weight) / (4 * width), 4 * width},
                  .weight = {weight.data(), width, 4 * width},
                  .bias = bias});
}

}  // namespace

int main(int count, char** words) try {
  if (count < 2) throw Error("usage: stream MODEL.safetensors [PREFIX]");
  SafeTensors file(words[1]);
  const std::string prefix = count > 2 ? words[2] : "";
  cpu::Stream<float> stream = layer_of(file, prefix, 0);
  for (int layer = 1; file.has(prefix + "weight_hh_l" + std::to_string(layer)); ++layer) {
    stream.stack(layer_of(file, prefix, layer));
  }

  std::vector<float> input(stream.input_width());
  while (!(std::cin >> std::ws).eof()) {
    for (float& value : input) std::cin >> value;
    if (!std::cin) throw Error("each step needs " + std::to_string(input.size()) + " numbers");
    for (const float value : stream.step(input)) std::cout << value << ' ';
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
