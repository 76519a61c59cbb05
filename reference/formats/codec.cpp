// Between values and their bits.
#include <cstring>
#include <vector>

#include "reference/formats/format.h"
#include "support/vectorized.h"

namespace normcheck {
namespace {

static_assert(std::endian::native == std::endian::little);

// The fields of a format with sign, exponent and fraction. They are aligned left, which leaves spare bits in tf32.
struct Fields {
  explicit Fields(const Format& format)
      : grid(format.grid()),
        least_normal(std::ldexp(1, format.min_exponent)),
        fraction_bits(format.precision - 1),
        spare_bits(format.is_4_bit() ? 0 : 8 * format.bytes - format.exponent_bits - format.precision),
        sign(uint64_t{1} << (format.exponent_bits + fraction_bits)),
        nan(!format.has_nan()                   ? 0
            : format.encoding == Encoding::fnuz ? sign
                                                : sign - 1),
        overflow(format.has_infinity() ? sign - (uint64_t{1} << fraction_bits)
                 : format.has_nan()    ? nan
                                       : sign),
        sign_of_zero(format.encoding == Encoding::fnuz ? 0 : sign) {}

  [[nodiscard]] uint64_t encode(double value) const {
    const double magnitude = std::abs(grid.round(value));
    // Adding the least normal number moves a subnormal's digits to where a normal number has its fraction.
    const bool subnormal = magnitude < least_normal;
    const auto bits = std::bit_cast<uint64_t>(magnitude + (subnormal ? least_normal : 0));
    const uint64_t steps = (bits - std::bit_cast<uint64_t>(least_normal)) >> (52 - fraction_bits);
    uint64_t code = steps + (subnormal ? 0 : uint64_t{1} << fraction_bits);
    code = magnitude > grid.highest ? overflow : code;
    code |= (0 - (std::bit_cast<uint64_t>(value) >> 63)) & (code == 0 ? sign_of_zero : sign);
    return (std::isnan(value) ? nan : code) << spare_bits;
  }

  [[nodiscard]] double decode(uint64_t code) const {
    code >>= spare_bits;
    const uint64_t magnitude = code & (sign - 1);
    if (code / 2 >= sign || (nan != 0 && (code == nan || magnitude == nan)) || magnitude > overflow) return kNaN;
    const uint64_t hidden = uint64_t{1} << fraction_bits;
    const auto exponent = static_cast<int>(magnitude >> fraction_bits);
    const auto significand = static_cast<double>(magnitude % hidden + (exponent > 0 ? hidden : 0));
    const double value =
        magnitude == overflow ? kInfinity : std::ldexp(significand * grid.least, std::max(exponent - 1, 0));
    return (code & sign) != 0 ? -value : value;
  }

  Grid grid;
  double least_normal;
  int fraction_bits;
  int spare_bits;
  uint64_t sign;
  uint64_t nan;  // 0 if it has none
  uint64_t overflow;
  uint64_t sign_of_zero;
};

bool has_fields(const Format& format) {
  return format.encoding != Encoding::integer && format.encoding != Encoding::exponent;
}

uint64_t encode_integer(const Grid& grid, double value) {
  return std::isnan(value) ? 0 : static_cast<uint64_t>(static_cast<int64_t>(grid.round(value)));
}

template <class Code, class Encode>
void store_each(std::span<const double> values, std::byte* __restrict codes, Encode encode) {
  for (size_t i = 0; i < values.size(); ++i) {
    const auto code = static_cast<Code>(encode(values[i]));
    std::memcpy(codes + i * sizeof code, &code, sizeof code);
  }
}

template <class Code, class Decode>
void load_each(const std::byte* __restrict codes, std::span<double> values, Decode decode) {
  for (size_t i = 0; i < values.size(); ++i) {
    Code code;
    std::memcpy(&code, codes + i * sizeof code, sizeof code);
    values[i] = decode(code);
  }
}

NORMCHECK_VECTORIZED void store_narrow(const Format& format, std::span<const double> values, std::byte* codes) {
  if (!has_fields(format)) {
    store_each<uint8_t>(values, codes, [grid = format.grid()](double value) { return encode_integer(grid, value); });
    return;
  }
  const auto encode = [fields = Fields(format)](double value) { return fields.encode(value); };
  format.bytes == 1 ? store_each<uint8_t>(values, codes, encode) : store_each<uint16_t>(values, codes, encode);
}

NORMCHECK_VECTORIZED void store_f32(std::span<const double> values, std::byte* codes) {
  store_each<float>(values, codes, [](double value) { return value; });
}

NORMCHECK_VECTORIZED void load_f32(const std::byte* codes, std::span<double> values) {
  load_each<float>(codes, values, [](float value) { return value; });
}

NORMCHECK_VECTORIZED void load_bf16(const std::byte* codes, std::span<double> values) {
  load_each<uint16_t>(codes, values, [](uint32_t code) { return std::bit_cast<float>(code << 16); });
}

// The value of every code of a format with at most 16 bits. All of them fit a float.
const float* table_of(const Format& format) {
  thread_local std::vector<std::vector<float>> tables(formats().size());
  std::vector<float>& table = tables[&format - formats().data()];
  if (table.empty()) {
    table.resize(size_t{1} << (8 * format.bytes));
    for (size_t code = 0; code < table.size(); ++code) table[code] = static_cast<float>(format.decode(code));
  }
  return table.data();
}

}  // namespace

uint64_t Format::encode(double value) const {
  if (has_fields(*this)) return Fields(*this).encode(value);
  if (encoding == Encoding::exponent) return std::isnan(value) ? 0xFF : std::ilogb(grid().round(value)) - min_exponent;
  return encode_integer(grid(), value) & (~uint64_t{0} >> (64 - 8 * bytes));
}

double Format::decode(uint64_t code) const {
  if (has_fields(*this)) return Fields(*this).decode(code);
  if (encoding == Encoding::exponent) return code == 0xFF ? kNaN : std::ldexp(lowest, static_cast<int>(code));
  const int unused = lowest < 0 ? 64 - 8 * bytes : 0;
  return static_cast<double>(static_cast<int64_t>(code << unused) >> unused);
}

void Format::store(std::span<const double> values, std::byte* codes) const {
  if (name == "f32") {
    store_f32(values, codes);
  } else if (packing == 2) {
    const Fields fields(*this);
    for (size_t i = 0; i < values.size(); i += 2) {
      const uint64_t high = i + 1 < values.size() ? fields.encode(values[i + 1]) : 0;
      codes[i / 2] = static_cast<std::byte>(fields.encode(values[i]) | high << 4);
    }
  } else if (has_fields(*this) ? bytes <= 2 : is_integer() && bytes == 1) {
    store_narrow(*this, values, codes);
  } else {
    for (size_t i = 0; i < values.size(); ++i) {
      const uint64_t code = encode(values[i]);
      std::memcpy(codes + i * bytes, &code, bytes);
    }
  }
}

void Format::load(const std::byte* codes, std::span<double> values) const {
  if (packing == 2) {
    const float* table = table_of(*this);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = table[std::to_integer<int>(codes[i / 2] >> (i % 2 * 4)) & 15];
  } else if (name == "bf16") {
    load_bf16(codes, values);
  } else if (bytes <= 2) {
    const auto look_up = [table = table_of(*this)](size_t code) { return table[code]; };
    bytes == 1 ? load_each<uint8_t>(codes, values, look_up) : load_each<uint16_t>(codes, values, look_up);
  } else if (bytes == 4 && is_integer()) {
    load_each<uint32_t>(codes, values, [this](uint64_t code) { return decode(code); });
  } else if (bytes == 4) {
    load_f32(codes, values);
  } else {
    load_each<uint64_t>(codes, values, [this](uint64_t code) { return decode(code); });
  }
}

}  // namespace normcheck
