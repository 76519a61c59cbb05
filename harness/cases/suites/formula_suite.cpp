#include "harness/cases/suites/formula_suite.h"

#include <numeric>
#include <set>

#include "harness/cases/suites/domains.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr double kWorkOfACase = 2e5;  // however small it is

std::vector<std::string> other_values(const Option& option) {
  if (!option.told_to_kernels) return {};
  if (std::vector<std::string> values = option.values(); !values.empty()) return {values.begin() + 1, values.end()};
  const double usual = parse_number(option.fallback);
  if (option.kind == Option::Kind::integer) return {to_text(usual + 1), to_text(usual * 8)};
  return {to_text(0.125 * (usual == 0 ? 1 : usual)), to_text(10 * (usual == 0 ? 1 : usual))};
}

// Each kind of case gets its own share of the work, so that a costly formula still has some of each.
class FormulaSweep {
 public:
  FormulaSweep(const Problem& least, double effort, uint64_t seed, std::vector<Case>& cases)
      : op_(least.op()), least_(least), effort_(effort), seed_(seed), cases_(cases) {}

  // Each dimension in turn has sizes around those of vectors, warps and blocks, and the others are small.
  void add_sizes(const Shape& sizes) {
    begin_share(4e7);
    size_t turn = 0;
    for (const int64_t size : sizes) {
      for (size_t i = op_.dimensions.size(); i-- > 0;) {
        Shape shape = small_shape(turn++);
        shape[i] = size;
        for (const char* inputs : {"offset=3", "spike_last=30"}) add(shape, inputs, with_dy({}, turn + inputs[0]));
      }
    }
  }

  // Kernels pick their paths by several sizes at once.
  void add_pairs_of_sizes(const Shape& firsts, const Shape& seconds) {
    begin_share(1e8);
    for (const int64_t second : seconds) {
      for (const int64_t first : firsts) {
        for (size_t i = 0; i < op_.dimensions.size() - (op_.dimensions.size() == 2 ? 1 : 0); ++i) {
          Shape shape = small_shape(i);
          shape[i] = first;
          shape[(i + 1) % shape.size()] = second;
          add(shape, "normal", with_dy({}, i + first));
        }
      }
    }
  }

  // The limit on work goes to one dimension at a time, so that a costly formula too has usual counts of heads or
  // experts, long sequences, and more rows or pages than 16 bits count.
  void add_one_large_size(bool is_few) {
    for (size_t i = 0; i < op_.dimensions.size(); ++i) {
      for (const int64_t size : is_few ? Shape{128} : Shape{64, 128, 256}) {
        if (!reached_[i].contains(size)) add_slimmest(i, size, 2e7);
      }
      for (const int64_t size : is_few ? Shape{200} : Shape{200, 1100}) {
        if (!has_reached(i, size)) add_slimmest(i, size, 1e8);
      }
      if (!is_few) add_largest_sizes(i);
    }
  }

  void add_remainders(bool is_few) {
    for (const bool are_of_sizes : {true, false}) {
      const double work = op_.recordings != nullptr && !are_of_sizes ? 3e7 : 8e7;
      begin_share(is_few ? 1e7 : work);
      for (const auto& [rank, size, i] : remainders(are_of_sizes, is_few ? 2 : 256)) {
        if (!reached_[i].contains(size) && add(changed_at(small_shape(2), i, size), "offset=3", {}))
          left_ -= kWorkOfACase;
      }
    }
  }

  // Special values in the same places of two inputs, and masks in any logits.
  void add_meetings() {
    begin_share(2e7);
    const std::vector<std::string> masked = masked_inputs(op_, least_.settings());
    const auto is_masked = [&](const std::string& name) { return contains(masked, name); };
    for (const std::string& on : find_named(op_.options, "on")->choices) {
      if (std::ranges::all_of(split(on, '+'), is_masked)) add(shape_of_width(7, 3), "masked_rows", {{"on", on}});
    }
    for (const char* inputs : {"zero", "inf", "large", "subnormal", "constant"}) {
      for (const std::string& on : find_named(op_.options, "on")->choices) {
        if (contains(on, '+')) add(shape_of_width(7), inputs, {{"on", on}});
      }
    }
  }

  void add_families(const Shape& widths) {
    std::string families =
        "normal offset=100 near_eps spread=10 spread=0.05 spike_first outliers offset=-1000 constant flat zero large "
        "two_valued ramp sparse subnormal nan inf";
    if (op_.takes_masks) families += " masked masked_start offset=-30000 offset=-1e7";
    size_t turn = 0;
    for (const int64_t width : widths) {
      begin_share(3e7);
      for (const std::string& on : find_named(op_.options, "on")->choices) {
        const bool is_first = on == find_named(op_.options, "on")->fallback;
        if (!is_first && (width != widths.front() || contains(on, '+'))) continue;
        for (const std::string& inputs : split(families, ' ')) {
          if (is_first || !(inputs.starts_with("masked") || inputs == "offset=-1e7"))
            add(shape_of_width(width), inputs, with_dy({{"on", on}}, turn++));
        }
      }
    }
  }

  // The bound is bluntest there. Few terms, or whole numbers, make a wide sum sharp.
  void add_wide_rows(const Shape& widths) {
    begin_share(4e7);
    for (const int64_t width : widths) {
      const Shape shape = thin_shape(wide_dimension(), width);
      for (const char* inputs : {"sparse=0.002", "near_eps", "integers=100", "spike_last=1000"}) add(shape, inputs, {});
    }
  }

  void add_widest_rows() {
    begin_share(3e7);
    for (const char* inputs : {"offset=100", "outliers", "large"})
      add(thin_shape(wide_dimension(), 65'521), inputs, {});
  }

  void add_gradients() {
    if (op_.forward.empty()) return;
    begin_share(1e7);
    for (const char* dy : kHardDy) add(shape_of_width(72), "offset=3", {{"dy", dy}});
    for (const char* frozen : {"main", "rest"}) add(shape_of_width(72), "offset=3", {{"frozen", frozen}});
  }

  void add_options() {
    begin_share(1e7);
    const Shape shape = shape_of_width(72);
    Settings all_changed;
    for (const Option& option : op_.options) {
      for (const std::string& value : other_values(option)) {
        for (const char* inputs : {"normal", "near_eps"}) add(shape, inputs, {{option.name, value}});
        if (option.values().empty()) continue;
        add(shape_of_width(1003), "offset=3", {{option.name, value}});
        all_changed[option.name] = value;
      }
    }
    if (all_changed.size() > 1) add(shape, "offset=3", all_changed);
    for (const Settings& layout : {Settings{{"pad", "16"}, {"out_pad", "8"}},
                                   {{"misalign", "1"}},
                                   {{"layout", "transposed"}},
                                   {{"layout", "stepped"}}})
      add(shape, "offset=3", layout);
  }

  // The first dimension grows until the case has so many elements.
  void add_timed() {
    for (const auto& [elements, width] : {std::pair(1 << 16, 768), {1 << 22, 4096}}) {
      begin_share(1e9);
      Shape shape(op_.dimensions.size(), 32);
      shape.front() = 1;
      shape.back() = op_.dimensions.size() > 2 ? width / 16 : width;
      int64_t row = 1;
      for (size_t i = 0; i < shape.size(); ++i) row *= op_.dimensions[i].next_from(shape[i]);
      shape.front() *= std::max<int64_t>(elements / row, 1);
      while (!add(shape, "normal", {}) && shape.front() > 1) shape.front() /= 2;
    }
  }

 private:
  void begin_share(double work) { left_ = std::max(work * effort_, 12 * op_.work(least_)); }

  [[nodiscard]] Shape small_shape(size_t turn) const {
    constexpr std::array<int64_t, 5> kSmall = {3, 5, 2, 7, 12};
    Shape shape;
    for (const Dimension& one : op_.dimensions) {
      const int64_t small = kSmall[(turn + shape.size()) % kSmall.size()];
      // With more parts than elements, most would be empty.
      shape.push_back(one.least + one.step * (one.is_split ? small + 6 : one.counts_parts ? 1 + small % 3 : small - 1));
    }
    return shape;
  }

  // The one that ends the first input.
  [[nodiscard]] size_t wide_dimension() const { return std::min(op_.row_dimensions, op_.dimensions.size() - 1); }

  [[nodiscard]] Shape shape_of_width(int64_t width, size_t turn = 0) const {
    return changed_at(small_shape(turn), wide_dimension(), width);
  }

  static Shape changed_at(Shape shape, size_t dimension, int64_t size) {
    shape[dimension] = size;
    return shape;
  }

  // Sequences of one element would leave nothing to get wrong.
  [[nodiscard]] Shape least_shape() const {
    Shape shape;
    for (int64_t next = 2; const Dimension& one : op_.dimensions) shape.push_back(one.is_split ? next++ : 1);
    return shape;
  }

  // Only a row has more than one element beside it.
  [[nodiscard]] Shape thin_shape(size_t dimension, int64_t size) const {
    return changed_at(changed_at(least_shape(), wide_dimension(), 3), dimension, size);
  }

  [[nodiscard]] bool has_reached(size_t dimension, int64_t size) const {
    return reached_[dimension].lower_bound(std::min(size, op_.dimensions[dimension].next_from(size))) !=
           reached_[dimension].end();
  }

  void add_largest_sizes(size_t i) {
    // The work of recorded lines is mostly that of Python, and has no allowance for the simulation.
    const double most = op_.recordings != nullptr && op_.recordings->has_lines_of(least_) ? 4e8 : 6e9;
    if (!has_reached(i, 4200) || op_.guards_masks || op_.recordings != nullptr) add_within(thin_shape(i, 4200), most);
    if (op_.dimensions[i].is_indexed) {
      add_slimmest(i, 100'003, 1e8);
    } else if (i == 0 || i < op_.row_dimensions) {
      add_within(thin_shape(i, 66'000), 1e8);
    }
  }

  // Each is a rank, a size and its dimension. The round ones come first, and those beside them.
  [[nodiscard]] std::set<std::tuple<int64_t, int64_t, size_t>> remainders(bool are_of_sizes, int64_t last_rank) const {
    std::set<std::tuple<int64_t, int64_t, size_t>> all;
    for (size_t i = 0; i < op_.dimensions.size(); ++i) {
      for (const int64_t block : are_of_sizes ? op_.dimensions[i].blocks : op_.blocks) {
        for (int64_t rest = 0; rest < block; ++rest) {
          const int64_t rank = std::min(rest, block - rest) == 1 ? 1 : block / std::gcd(block, rest);
          if (rank <= last_rank) all.emplace(rank, block + rest, i);
        }
      }
    }
    return all;
  }

  bool add_within(const Shape& sizes, double work) {
    left_ = 3 * work * effort_;
    return add(sizes, "normal", {});
  }

  // The other sizes are as far from 1 as the work allows.
  void add_slimmest(size_t dimension, int64_t size, double work) {
    const Shape twos(op_.dimensions.size(), 2);
    for (const Shape& others : {small_shape(0), twos, thin_shape(dimension, size)}) {
      if (add_within(changed_at(others, dimension, size), work)) return;
    }
  }

  [[nodiscard]] Settings with_dy(Settings settings, size_t turn) const {
    if (!op_.forward.empty()) settings["dy"] = kOrdinaryDy[turn % kOrdinaryDy.size()];
    return settings;
  }

  bool add(const Shape& sizes, const std::string& inputs, const Settings& settings) try {
    Case test_case(least_.resized(sizes, settings), InputKind::parse(inputs), seed_);
    const double work = op_.work(test_case.problem());
    if (work > left_ / 3 && (work > left_ || work > 2 * op_.work(least_))) return false;
    if (!ids_.insert(test_case.id()).second) return true;
    left_ -= work;
    for (size_t i = 0; i < sizes.size() && settings.size() == settings.count("dy"); ++i)
      reached_[i].insert(test_case.problem().shape()[i]);
    cases_.push_back(std::move(test_case));
    return true;
  } catch (const InputError&) {
    return false;  // the formula cannot have these sizes together
  }

  const Operator& op_;
  Problem least_;
  double effort_;
  uint64_t seed_;
  std::vector<Case>& cases_;
  std::set<std::string> ids_;
  std::vector<std::set<int64_t>> reached_ = std::vector<std::set<int64_t>>(op_.dimensions.size());
  double left_ = 0;
};

void add_judged(FormulaSweep& sweep, bool is_few) {
  const Shape few = {1, 7, 33, 64, 128, 255, 1003, 4097};
  const Shape many = {1,   2,   3,   4,   5,   7,   8,   9,   15,   16,   17,   31,   32,   33,   63,   64,    65,   96,
                      127, 128, 129, 255, 256, 257, 513, 768, 1003, 1024, 1025, 2049, 4096, 4097, 8193, 16385, 32769};
  sweep.add_families(is_few ? Shape{64} : Shape{72, 7, 768});
  sweep.add_sizes(is_few ? few : many);
  sweep.add_pairs_of_sizes(is_few ? Shape{33, 1100} : Shape{33, 130, 257, 1100},
                           is_few ? Shape{255, 1003} : Shape{130, 1025, 4096});
  sweep.add_wide_rows(is_few ? Shape{4097} : Shape{4097, 40009});
  sweep.add_options();
  sweep.add_gradients();
  sweep.add_one_large_size(is_few);
  sweep.add_remainders(is_few);
  sweep.add_meetings();
  if (!is_few) sweep.add_widest_rows();
}

}  // namespace

std::vector<Case> formula_cases(const Operator& op, std::string_view suite, const Settings& common) {
  const bool is_thorough = suite == "nightly" || suite == "exhaustive" || suite == "large";
  std::vector<Case> cases;
  for (const std::string& dtype : op.dtypes) {
    for (uint64_t seed = 1; seed <= (is_thorough ? 4U : 1U); ++seed) {
      FormulaSweep sweep(Problem::example(op, dtype, common), is_thorough ? 8 : 1, seed, cases);
      suite.ends_with("speed") ? sweep.add_timed() : add_judged(sweep, suite == "jit" || suite == "infer");
    }
  }
  return cases;
}

}  // namespace normcheck
