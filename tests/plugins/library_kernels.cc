#include "tests/plugins/library_kernels.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "formats/conventions.h"
#include "layers/all.h"

namespace seqparity {
namespace {

class LibraryPass {
 public:
  LibraryPass(const Layer& layer, const Attributes& attributes, const DataFormat& data_format,
              const Tensors& given)
      : gru_(&layer == &gru_layer()),
        attributes_(attributes),
        data_format_(data_format),
        given_(given),
        input_(*tensor("X", "input", "inputs")),
        recurrent_(*tensor("R", "weight_hh_l0", "recurrent_kernel")),
        width_(keras() ? recurrent_.rows() : recurrent_.columns()),
        order_(gru_ ? pick("zrh", "rzh", "zrh") : pick("iofc", "ifco", "ifco")) {
    const bool packed = data_format.layout == Layout::packed;
    const Offsets counts =
        (packed ? &given.at("offsets") : tensor("sequence_lens", "lengths", "lengths"))->indices();
    for (Index s = packed ? 1 : 0; s < counts.size(); ++s)
      lengths_.push_back(counts[s] - (packed ? counts[s - 1] : 0));
  }

  Tensors run() {
    const Index count = std::ssize(lengths_);
    Shape shape = input_.shape();
    shape.back() = width_;
    Tensor output(DType::float32, shape);
    Tensor hidden = state(tensor("initial_h", "h_0", "initial_h"));
    Tensor cell = state(tensor("initial_c", "c_0", "initial_c"));
    for (Index s = 0, first = 0; s < count; first += lengths_[s++]) {
      for (Index step = 0; step < lengths_[s]; ++step) {
        const Index t = attributes_.reverse ? lengths_[s] - 1 - step : step;
        const Index row = data_format_.layout == Layout::packed       ? first + t
                          : data_format_.layout == Layout::time_major ? t * count + s
                                                                      : s * shape[1] + t;
        float* h = hidden.data<float>() + s * width_;
        x_ = input_.data<float>() + row * input_.columns();
        gru_ ? gru_step(h) : lstm_step(h, cell.data<float>() + s * width_);
        std::copy_n(h, width_, output.data<float>() + row * width_);
      }
    }
    Tensors outputs = {{pick("Y", "output", "outputs"), output}, {pick("Y_h", "h_n", "final_h"), hidden}};
    if (!gru_) outputs[pick("Y_c", "c_n", "final_c")] = cell;
    return outputs;
  }

 private:
  bool keras() const { return data_format_.convention == Convention::keras; }
  std::string pick(const char* onnx, const char* pytorch, const char* in_keras) const {
    return keras() ? in_keras : data_format_.convention == Convention::onnx ? onnx : pytorch;
  }
  const Tensor* tensor(const char* onnx, const char* pytorch, const char* in_keras) const {
    return find(given_, pick(onnx, pytorch, in_keras));
  }
  Tensor state(const Tensor* initial) const {
    return initial != nullptr ? *initial : Tensor(DType::float32, {std::ssize(lengths_), width_});
  }
  static float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

  /// One output of a weight, plus the first or the second bias.
  float affine(const Tensor& weight, const float* x, Index size, char gate, Index j, Index which) const {
    const Index outputs = std::ssize(order_) * width_;
    const Index out = static_cast<Index>(order_.find(gate)) * width_ + j;
    const Tensor* bias = tensor("B", which == 0 ? "bias_ih_l0" : "bias_hh_l0", "bias");
    const Index at = out + (data_format_.convention == Convention::pytorch ? 0 : which * outputs);
    float sum = bias != nullptr && at < bias->size() ? bias->data<float>()[at] : 0;
    for (Index k = 0; k < size; ++k)
      sum += x[k] * weight.data<float>()[keras() ? k * outputs + out : out * size + k];
    return sum;
  }
  float of_input(char gate, Index j) const {
    return affine(*tensor("W", "weight_ih_l0", "kernel"), x_, input_.columns(), gate, j, 0);
  }
  float of_state(const std::vector<float>& h, char gate, Index j) const {
    return affine(recurrent_, h.data(), width_, gate, j, 1);
  }

  void gru_step(float* h) const {
    const std::vector<float> old(h, h + width_);
    std::vector<float> r(width_);
    std::vector<float> reset(width_);
    for (Index j = 0; j < width_; ++j) {
      r[j] = sigmoid(of_input('r', j) + of_state(old, 'r', j));
      reset[j] = r[j] * old[j];
    }
    for (Index j = 0; j < width_; ++j) {
      const float z = sigmoid(of_input('z', j) + of_state(old, 'z', j));
      const float carried =
          attributes_.linear_before_reset ? r[j] * of_state(old, 'h', j) : of_state(reset, 'h', j);
      h[j] = (1 - z) * std::tanh(of_input('h', j) + carried) + z * old[j];
    }
  }

  void lstm_step(float* h, float* c) const {
    const std::vector<float> old(h, h + width_);
    const Tensor* peephole = find(given_, "P");
    for (Index j = 0; j < width_; ++j) {
      const auto sum = [&](char gate) { return of_input(gate, j) + of_state(old, gate, j); };
      const auto gate = [&](char name, Index place) {
        return sigmoid(sum(name) +
                       (peephole != nullptr ? peephole->data<float>()[place * width_ + j] * c[j] : 0));
      };
      c[j] = gate('f', 2) * c[j] + gate('i', 0) * std::tanh(sum('c'));
      h[j] = gate('o', 1) * std::tanh(c[j]);
    }
  }

  bool gru_;
  const Attributes& attributes_;
  const DataFormat& data_format_;
  const Tensors& given_;
  const Tensor& input_;
  const Tensor& recurrent_;
  Index width_;
  std::string order_;
  std::vector<Index> lengths_;
  const float* x_ = nullptr;
};

void run_reference(const UserCall& call, const DataFormat& data_format) {
  Case subject(*call.layer, call.dtype);
  subject.attributes = call.attributes;
  subject.data_format = data_format;
  Tensors given;
  for (const LibraryTensor& spec : library_tensors(*call.layer, data_format)) {
    const UserBuffer* buffer = buffer_named(call, spec.name);
    if (buffer != nullptr && buffer->written) subject.wanted.push_back(spec.name);
    if (buffer == nullptr || spec.role == Role::output || spec.role == Role::gradient) continue;
    Tensor& tensor = given[spec.name] = Tensor(buffer->dtype, buffer->shape);
    std::copy_n(static_cast<const std::byte*>(buffer->data), tensor.bytes().size(), tensor.bytes().begin());
  }
  import_library_inputs(subject, given);
  const Tensors result = library_result(subject, run_directly(reference::backend(), subject));
  for (const UserBuffer& buffer : call.tensors) {
    const bool adds = call.accumulate && buffer.name.starts_with("grad_");
    for (Index i = 0; buffer.written && i < element_count(buffer.shape); ++i)
      store(buffer.dtype, buffer.data, i,
            result.at(buffer.name).get(i) + (adds ? load(buffer.dtype, buffer.data, i) : 0));
  }
}

}  // namespace

Tensors library_forward(const Layer& layer, const Attributes& attributes, const DataFormat& data_format,
                        const Tensors& given) {
  return LibraryPass(layer, attributes, data_format, given).run();
}

UserKernel reference_kernel(const Layer& layer, const DataFormat& data_format, const std::string& limits,
                            const std::function<void(const UserCall&)>& after) {
  Declaration declaration{.layer = &layer, .tensors = all_tensors(layer, data_format)};
  apply_limits(limits, layer, declaration.limits);
  const auto run = [=](const UserCall& call) {
    run_reference(call, data_format);
    if (after) after(call);
  };
  return {.name = "theirs",
          .data_format = data_format,
          .declarations = {declaration},
          .forward = run,
          .backward = run};
}

const UserBuffer* buffer_named(const UserCall& call, std::string_view name) {
  const auto found = std::find_if(call.tensors.begin(), call.tensors.end(),
                                  [&](const UserBuffer& buffer) { return buffer.name == name; });
  return found == call.tensors.end() ? nullptr : &*found;
}

}  // namespace seqparity
