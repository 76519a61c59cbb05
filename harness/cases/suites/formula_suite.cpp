#include "harness/cases/suites/formula_suite.h"

#include <set>

#include "support/input_error.h"

namespace normcheck {
namespace {

std::vector<std::string> other_values(const Option& option) {
  if (!option.told_to_kernels) return {};
  if (std::vector<std::string> values = option.values(); !values.empty()) return {values.begin() + 1, values.end()};
  const double usual = parse_number(option.fallback);
  if (option.kind == Option::Kind::integer) return {spell(usual + 1), spell(usual * 8)};
  return {spell(0.125 * (usual == 0 ? 1 : usual)), spell(10 * (usual == 0 ? 1 : usual))};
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
        if (!is_first && width != widths.front()) continue;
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
      Shape shape(op_.dimensions.size(), 1);
      shape[std::min(op_.row_dimensions, shape.size() - 1)] = width;
      for (const char* inputs : {"sparse=0.002", "near_eps", "integers=100", "spike_last=1000"}) add(shape, inputs, {});
    }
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
    for (const Dimension& one : op_.dimensions)
      shape.push_back(one.least + one.step * (kSmall[(turn + shape.size()) % kSmall.size()] - 1));
    return shape;
  }

  // The width goes to the dimension that ends the first input.
  [[nodiscard]] Shape shape_of_width(int64_t width) const {
    Shape shape = small_shape(0);
    shape[std::min(op_.row_dimensions, shape.size() - 1)] = width;
    return shape;
  }

  [[nodiscard]] Settings with_dy(Settings settings, size_t turn) const {
    if (!op_.forward.empty()) settings["dy"] = kOrdinaryDy[turn % kOrdinaryDy.size()];
    return settings;
  }

  bool add(const Shape& sizes, const std::string& inputs, const Settings& settings) try {
    Case subject(least_.resized(sizes, settings), InputKind::parse(inputs), seed_);
    const double work = op_.work(subject.problem());
    if (work > left_ / 3 && (work > left_ || work > 2 * op_.work(least_))) return false;
    if (!ids_.insert(subject.id()).second) return true;
    left_ -= work;
    cases_.push_back(std::move(subject));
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
