// Whole numbers with a structure. Case ids stand for their bits, so these must never change.
#include <numeric>

#include "reference/operators/formula/fills.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// Chances that any row can work out for any place, since a structure spans rows.
class Chances {
 public:
  Chances(Draw& draw, int64_t salt) {
    double key = 0;
    draw.common({&key, 1}, salt);
    key_ = static_cast<uint64_t>(key * 0x1p53);
  }

  [[nodiscard]] uint64_t bits(int64_t place, int use) const {
    uint64_t x = key_ + static_cast<uint64_t>(place * 8 + use + 1) * 0x9E37'79B9'7F4A'7C15;
    for (int round = 0; round < 2; ++round) x = (x ^ (x >> 29)) * 0xBF58'476D'1CE4'E5B9;
    return x ^ (x >> 32);
  }
  [[nodiscard]] int64_t below(int64_t count, int64_t place, int use) const {
    return static_cast<int64_t>(bits(place, use) % static_cast<uint64_t>(count));
  }

 private:
  uint64_t key_;
};

// `element` takes the chances and a place in the whole tensor. Other sizes get other chances, under one seed too.
template <class Element>
Fill by_place(const Shape& shape, int64_t limit, Element element) {
  return [=](Draw& draw, std::span<double> row) {
    const Chances chances(draw, limit * 8191 + elements_of(shape));
    for (int64_t i = 0; i < std::ssize(row); ++i)
      row[i] = static_cast<double>(element(chances, draw.row() * std::ssize(row) + i));
  };
}

// A permutation of the next power of two, which is followed until it comes below the limit.
int64_t permuted(const Chances& chances, int64_t place, int64_t limit) {
  const int width = static_cast<int>(std::bit_width(static_cast<uint64_t>(limit - 1)));
  auto x = static_cast<uint64_t>(place);
  do {
    for (int round = 0; round < 3; ++round) {
      x = (x * (chances.bits(round, 0) | 1) + chances.bits(round, 1)) & ((uint64_t{1} << width) - 1);
      x ^= x >> (width / 2 + 1);
    }
  } while (std::cmp_greater_equal(x, limit));
  return static_cast<int64_t>(x);
}

// One of them is always near the limit, so that a long case has a long sequence.
int64_t length_at(const Chances& chances, int64_t place, int64_t count, int64_t least, int64_t most) {
  const int64_t kind = chances.below(20, place, 0);
  const int64_t any = least + chances.below(most - least + 1, place, 1);
  if (place == chances.below(count, 0, 2)) return std::max(most - (kind < 12 ? 0 : any % 16), least);
  if (kind < 6) return kind < 3 ? least : most;
  return kind < 13 ? std::clamp((any + 8) / 16 * 16 + kind % 3 - 1, least, most) : any;
}

// Of three steps or more, about one in eight is 0, and as many are 1. The others share the rest at random.
Shape offsets_of(const Chances& chances, int64_t line, int64_t count, int64_t total) {
  const int64_t steps = count - 1;
  const int64_t surely_free = chances.below(steps, line * count, 0);
  Shape offsets(count);
  std::vector<int64_t> free;
  int64_t left = total;
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t kind = steps < 3 || step == surely_free ? 7 : chances.below(8, line * count + step, 1);
    kind > 1 ? free.push_back(step) : void(left -= offsets[step + 1] = std::min(kind, left));
  }
  Shape cuts = {0, left};
  for (size_t i = 1; i < free.size(); ++i) {
    const int64_t cut = 1 + chances.below(std::max<int64_t>(left - 1, 1), line * count + free[i], 2);
    const bool is_round = cut > 64 && chances.below(8, line * count + free[i], 3) == 0;
    cuts.push_back(std::min(is_round ? cut / 64 * 64 : cut, left));
  }
  std::ranges::sort(cuts);
  for (size_t i = 0; i < free.size(); ++i) offsets[free[i] + 1] = cuts[i + 1] - cuts[i];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

Fill offsets_fill(const Shape& shape, int64_t total) {
  const int64_t count = shape.back();
  if (count < 2) reject("offsets need room for 0 and for their end");
  return [=](Draw& draw, std::span<double> row) {
    const Chances chances(draw, total * 8191 + count);
    Shape offsets;
    for (int64_t i = 0, place = draw.row() * std::ssize(row); i < std::ssize(row); ++i, ++place) {
      if (i == 0 || place % count == 0) offsets = offsets_of(chances, place / count, count, total);
      row[i] = static_cast<double>(offsets[place % count]);
    }
  };
}

// A fifth of the elements and an eighth of the lines, but never all.
Fill padded(const Fill& fill, const Shape& shape, int64_t limit, double pad) {
  const int64_t width = shape.empty() ? 1 : shape.back();
  const Fill marks = by_place(shape, limit, [width, count = elements_of(shape)](const Chances& chances, int64_t place) {
    const int64_t kept = chances.below(count, 0, 4);
    return place != kept && (chances.below(5, place, 5) == 0 ||
                             (place / width != kept / width && chances.below(8, place / width, 6) == 0));
  });
  return [=](Draw& draw, std::span<double> row) {
    std::vector<double> is_pad(row.size());
    fill(draw, row);
    marks(draw, is_pad);
    for (size_t i = 0; i < row.size(); ++i) row[i] = is_pad[i] != 0 ? pad : row[i];
  };
}

}  // namespace

Fill structured_fill(Domain::Kind kind, const Shape& shape, const std::vector<double>& arguments) {
  using enum Domain::Kind;
  const auto whole = [](double number) { return static_cast<int64_t>(std::clamp(number, -0x1p44, 0x1p44)); };
  const int64_t limit = whole(arguments[0]);
  const int64_t count = elements_of(shape);
  if (kind == any) {
    return by_place(shape, limit, [=, least = whole(arguments[1])](const Chances& chances, int64_t place) {
      return least + chances.below(limit, place, 0);
    });
  }
  if (kind == offsets) return offsets_fill(shape, std::max<int64_t>(limit, 0));
  if (kind == lengths) {
    const int64_t least = arguments.size() > 1 ? whole(arguments[1]) : 1;
    if (least > limit) reject("there are no lengths from {} to {}", least, limit);
    return by_place(shape, limit, [=](const Chances& chances, int64_t place) {
      return length_at(chances, place, count, least, limit);
    });
  }
  if (kind == distinct && count > limit) reject("there are no {} distinct indices below {}", count, limit);
  const Fill each = [uniform = fill_uniform(0, arguments[0])](Draw& draw, std::span<double> row) {
    uniform(draw, row);
    for (double& value : row) value = std::floor(value);
  };
  const Fill fill = kind == index ? each : by_place(shape, limit, [=](const Chances& chances, int64_t place) {
    return permuted(chances, place, limit);
  });
  return arguments.size() > 1 ? padded(fill, shape, limit, arguments[1]) : fill;
}

}  // namespace normcheck::formula
