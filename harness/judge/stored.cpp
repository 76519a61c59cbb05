#include "harness/judge/stored.h"

#include "harness/cases/random.h"
#include "harness/judge/digest.h"
#include "reference/description/operator.h"
#include "support/input_error.h"
#include "support/vectorized.h"

namespace normcheck {
namespace {

// NaN as a bf16 and as an f16, and twice over as an f32.
constexpr uint16_t kPoison = 0xFFA5;

NORMCHECK_VECTORIZED void fill_poison(std::byte* start, size_t bytes) {
  std::fill_n(reinterpret_cast<uint16_t*>(start), bytes / 2, kPoison);
}

}  // namespace

void Stored::load(int64_t row, int64_t col, std::span<double> values) const {
  const Format& format = *tensor->format;
  if (format.packing == 1) return format.load(at(row, col), values);
  if (col % 2 == 1) {
    values[0] = format.decode(std::to_integer<uint64_t>(*at(row, col / 2)) >> 4);
    values = values.subspan(1);
  }
  format.load(at(row, (col + 1) / 2), values);
}

void Stored::poison() const {
  for (int64_t row = 0; row < tensor->rows; ++row) {
    if (tensor->format->bytes == 1) {
      std::fill_n(at(row), row_bytes(), std::byte{0xFF});
    } else {
      fill_poison(at(row), row_bytes());
    }
  }
}

bool Stored::is_poison(int64_t row, int64_t col) const {
  const auto* halves = reinterpret_cast<const uint16_t*>(at(row, col));
  const int count = tensor->format->bytes / 2;
  return poison_tells && count > 0 && std::count(halves, halves + count, kPoison) == count;
}

bool Stored::resembles_poison() const {
  constexpr uint16_t kQuietInF16 = 0x200;
  const int count = tensor->format->has_nan() ? tensor->format->bytes / 2 : 0;
  for (int64_t i = 0; i < tensor->rows * tensor->cols && count > 0; ++i) {
    const auto* halves = reinterpret_cast<const uint16_t*>(at(i / tensor->cols, i % tensor->cols));
    if ((halves[count - 1] | kQuietInF16) == kPoison) return true;
  }
  return false;
}

std::vector<double> Stored::start(int64_t row) const {
  std::vector<double> values(tensor->cols);
  RandomRow(0, name, row).normal(values);
  for (double& value : values) value = tensor->format->grid().round(value);
  return values;
}

std::string Stored::digest() const {
  Digest digest;
  if (stride == tensor->cols) {
    digest.add({data, tensor->rows * row_bytes()});
  } else {
    for (int64_t row = 0; row < tensor->rows; ++row) digest.add({at(row), row_bytes()});
  }
  return digest.text();
}

Scale scale_at(std::span<const Stored> tensors, const Tensor& coded, int64_t row, int64_t col) {
  const auto holder = coded.coding ? std::ranges::find(tensors, coded.coding->scale, &Stored::name) : tensors.end();
  if (holder == tensors.end()) return {};
  const Coding& coding = *coded.coding;
  if (holder->tensor->extent == Tensor::Extent::shared) row = coding.block_rows == 0 ? 0 : row / coding.block_rows;
  col = coding.block == 0 ? 0 : col / coding.block;
  double stored = 0;
  holder->load(row, col, {&stored, 1});
  const Scale outer = scale_at(tensors, *holder->tensor, row, col);
  return {coding.is_reciprocal ? outer.value / stored : outer.value * stored, outer.factors + 1};
}

Recoded::Recoded(std::vector<Stored> memory, const Problem& problem) : tensors(std::move(memory)) {
  for (const Tensor& tensor : problem.op().tensors(problem)) {
    Stored* stored = find_named(tensors, tensor.name);
    if (stored == nullptr || !tensor.coding || !stored->tensor->coding) continue;
    described_.push_back(*stored->tensor);
    described_.back().coding = tensor.coding;
    stored->tensor = &described_.back();
  }
}

StoredInputs::StoredInputs(const std::vector<Stored>& tensors) {
  for (const Stored& stored : tensors) {
    if (!stored.tensor->is_output || !has(stored.name)) inputs_.push_back({stored});
  }
}

bool StoredInputs::has(std::string_view tensor) const {
  return find_named(inputs_, tensor) != nullptr && !has_answer(tensor);
}

bool StoredInputs::has_answer(std::string_view output) const {
  const Input* found = find_named(inputs_, output);
  return found != nullptr && found->tensor->is_output;
}

std::span<const double> StoredInputs::read(std::string_view tensor, int64_t row) {
  Input& input = require_named(inputs_, "input", tensor);
  input.values.resize(input.tensor->width());
  input.tensor->format->load(input.at(row), input.values);
  return input.values;
}

std::span<const std::byte> StoredInputs::read_elements(std::string_view tensor, int64_t /*cols*/, int64_t first,
                                                       std::span<double> values) {
  const Input& input = require_named(inputs_, "input", tensor);
  const int64_t cols = input.tensor->width();
  const int64_t size = std::ssize(values);
  const bool is_dense = input.stride == cols && input.tensor->format->packing == 1;
  for (int64_t count = 0; !values.empty(); values = values.subspan(count), first += count) {
    count = is_dense ? size : std::min(cols - first % cols, std::ssize(values));
    input.load(first / cols, first % cols, values.first(count));
  }
  if (!is_dense || first + size > input.tensor->rows * cols) return {};
  return {input.at(first / cols, first % cols), static_cast<size_t>(size * input.tensor->format->bytes)};
}

}  // namespace normcheck
