#include "harness/cases/generator.h"

#include <cstring>

#include "harness/cases/recording.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {

class Generator::RowDraw : public Draw {
 public:
  RowDraw(Generator& generator, Input& input)
      : generator_(generator), input_(input), random_(generator.case_.seed(), input.name, input.row) {}

  void normal(std::span<double> values) override { random_.normal(values); }
  void uniform(std::span<double> values) override { random_.uniform(values); }
  void common(std::span<double> values, int64_t salt) override {
    RandomRow(generator_.case_.seed(), input_.name, ~salt).uniform(values);
  }
  [[nodiscard]] int64_t row() const override { return input_.row; }
  std::span<const double> input(std::string_view tensor) override { return generator_.read(tensor, input_.row); }

  void family(std::span<double> values) override {
    store_family();
    input_.tensor.format->load(input_.codes.data(), values);
  }

  void store_saved(const SavedTensor& saved) {
    const Format& format = saved.known_format();
    const auto* codes =
        reinterpret_cast<const std::byte*>(saved.bytes.data()) + input_.row * input_.tensor.cols * format.bytes;
    if (&format == input_.tensor.format) {
      std::copy_n(codes, input_.codes.size(), input_.codes.begin());
      return;
    }
    format.load(codes, input_.values);
    input_.tensor.format->store(input_.values, input_.codes.data());
  }

  void store_family() {
    const Format& format = *input_.tensor.format;
    const InputKind& kind = generator_.case_.inputs();
    const std::span<double> values = input_.values;
    random_.normal(values);
    kind.family->shape({generator_.case_.problem(), format, random_, input_.row, kind.level, values});
    if (kind.family->gives_codes && format.is_4_bit()) {
      for (double& value : values) value = format.decode(static_cast<uint64_t>(std::fmod(value, 16)));
    } else if (kind.family->gives_codes) {
      for (size_t i = 0; i < values.size(); ++i) {
        const auto code = static_cast<uint64_t>(std::min(values[i], 0x1p63));
        std::memcpy(&input_.codes[i * format.bytes], &code, format.bytes);
      }
      return;
    }
    if (format.encoding == Encoding::integer) {
      for (double& value : values) value = (format.lowest + format.highest + 1) / 2 + 32 * value;
    }
    format.store(values, input_.codes.data());
  }

 private:
  Generator& generator_;
  Input& input_;
  RandomRow random_;
};

Generator::Generator(const Case& test_case) : case_(test_case), made_(made_inputs(test_case)) {
  for (const Tensor& tensor : test_case.tensors()) {
    if (tensor.is_output) continue;
    inputs_.push_back({tensor.name, tensor, -1, std::vector<std::byte>(tensor.cols * tensor.format->bytes),
                       std::vector<double>(tensor.width())});
  }
}

bool Generator::has(std::string_view tensor) const { return find_named(inputs_, tensor) != nullptr; }

Generator::Input& Generator::make(std::string_view tensor, int64_t row) {
  Input& input = require_named(inputs_, "input", tensor);
  if (input.row == row) return input;
  throw_if_interrupted();
  input.row = row;
  input.values_are_stored = false;
  RowDraw draw(*this, input);
  const SavedTensor* saved = case_.saved() ? find_named(case_.saved()->tensors, tensor) : nullptr;
  if (saved == nullptr) saved = find_named(made_, tensor);
  if (saved != nullptr) {
    draw.store_saved(*saved);
  } else if (input.tensor.fill) {
    input.tensor.is_saved&& case_.problem().op().saver ? take_from_forward_pass(input)
                                                       : input.tensor.fill(draw, input.values);
    // The NaN that arithmetic makes is negative on x86, and positive on Arm.
    for (double& value : input.values) value = std::isnan(value) ? kNaN : value;
    input.tensor.format->store(input.values, input.codes.data());
  } else {
    draw.store_family();
  }
  return input;
}

void Generator::take_from_forward_pass(Input& input) {
  if (!forward_) {
    forward_inputs_ = std::make_unique<Generator>(case_);
    forward_ = case_.problem().op().saver(case_.problem(), Contract(), *forward_inputs_, {});
    forward_->focus({.needs_bounds = false});
  }
  const Sink sink = [&](std::string_view name, const Expected& expected) {
    if (name == input.name) std::ranges::copy(expected.value, input.values.begin());
  };
  input.tensor.extent == Tensor::Extent::shared ? forward_->finish(sink) : forward_->row(input.row, sink);
}

std::span<const std::byte> Generator::codes(std::string_view tensor, int64_t row) { return make(tensor, row).codes; }

std::span<const double> Generator::read(std::string_view tensor, int64_t row) {
  Input& input = make(tensor, row);
  if (!input.values_are_stored) input.tensor.format->load(input.codes.data(), input.values);
  input.values_are_stored = true;
  return input.values;
}

}  // namespace normcheck
