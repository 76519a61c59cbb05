#include "harness/cases/suites/sweep.h"

#include <utility>
#include "harness/cases/formula_file.h"
#include "harness/cases/suites/covering.h"
#include "harness/cases/suites/shape_table.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The values that one key of a sweep takes, each some settings. A range is kept as its ends.
class Axis {
 public:
  void add(Settings settings) { parts_.emplace(size_++, Part{std::move(settings)}); }
  // Each value is `stem` and then one of the numbers.
  void add_range(const std::string& key, const std::string& stem, int64_t first, int64_t last) {
    parts_.emplace(std::exchange(size_, size_ + (last - first + 1)), Part{{{key, stem}}, first});
  }

  [[nodiscard]] size_t size() const { return size_; }
  Settings operator[](size_t index) const {
    const auto& [start, part] = *std::prev(parts_.upper_bound(index));
    Settings settings = part.settings;
    if (part.first) settings.begin()->second += std::to_string(*part.first + static_cast<int64_t>(index - start));
    return settings;
  }

 private:
  struct Part {
    Settings settings;
    std::optional<int64_t> first;
  };

  std::map<size_t, Part> parts_;  // by the index of their first value
  size_t size_ = 0;
};

// "3..5" is 3, 4 and 5, and "codes=0..1" is "codes=0" and "codes=1". `check` sees each value here, and both ends of a
// range, so that a mistake is reported where it stands.
template <class Check>
Axis read_axis(const TomlNode& table, const std::string& key, const std::string& setting, Check check) {
  Axis axis;
  for (const TomlNode& item : table.items_of(key)) {
    const std::string& text = item.text();
    at(item.place + ": " + key, [&] {
      const size_t dots = text.find("..");
      if (dots == std::string::npos) {
        check(text);
        return axis.add({{setting, text}});
      }
      const std::string stem = text.substr(0, text.rfind('=', dots) + 1);
      const int64_t first =
          parse_integer(trim(text.substr(stem.size(), dots - stem.size())), -(int64_t{1} << 44), int64_t{1} << 44);
      const int64_t last = parse_integer(trim(text.substr(dots + 2)), first, first + kMostCases);
      for (const int64_t end : {first, last}) check(stem + std::to_string(end));
      axis.add_range(setting, stem, first, last);
    });
  }
  return axis;
}

auto size_from(int64_t least) {
  return [=](const std::string& text) { parse_integer(text, least, int64_t{1} << 44); };
}

Cover read_cover(const TomlNode& sweep) {
  const std::vector<std::string> names = {"all", "pairs", "each"};
  const TomlNode* cover = sweep.find("cover");
  if (cover == nullptr) return Cover::all;
  const auto found = std::find(names.begin(), names.end(), cover->text());
  if (found == names.end()) at(cover->place, [&] { reject_name("cover", cover->text(), names); });
  return static_cast<Cover>(found - names.begin());
}

std::vector<Axis> read_shared_axes(const TomlNode& sweep) {
  const auto is_given = [&](const char* key) { return sweep.find(key) != nullptr; };
  if (std::ranges::count_if(std::array{"cols", "shapes", "table", "sizes"}, is_given) != 1)
    reject("{}: a sweep needs exactly one of cols, shapes and table, or else sizes", sweep.place);
  if (sweep.find("shapes") != nullptr && sweep.find("rows") != nullptr) {
    reject("{}: rows does not go with shapes, which have their own", sweep.find("rows")->place);
  }
  return {read_axis(sweep, "rows", "rows", size_from(0)), read_axis(sweep, "cols", "cols", size_from(1)),
          read_axis(sweep, "shapes", "shape", parse_shape), read_axis(sweep, "inputs", "inputs", InputKind::parse),
          read_axis(sweep, "seeds", "seed", parse_seed)};
}

std::vector<Axis> read_size_axes(const TomlNode& sweep, const Operator& op) {
  const TomlNode* sizes = sweep.find("sizes");
  if (!op.takes_any_rank && sizes == nullptr && sweep.find("shapes") == nullptr)
    reject("{}: {} needs shapes, or sizes for {}", sweep.place, op.name, join(names_of(op.dimensions), ", "));
  if (sizes == nullptr) return {};
  sizes->allow_only(names_of(op.dimensions));
  std::vector<Axis> axes;
  axes.reserve(op.dimensions.size());
  for (const Dimension& one : op.dimensions)
    axes.push_back(read_axis(*sizes, one.name, one.name, size_from(one.least)));
  return axes;
}

// An option counts for those of the sweep's operators that have it.
std::vector<Axis> read_option_axes(const TomlNode& sweep, const Operator& op, const std::vector<std::string>& of_any) {
  const TomlNode* options = sweep.find("options");
  if (options == nullptr) return {};
  std::vector<Axis> axes;
  for (const TomlNode& field : options->fields()) {
    if (!contains(of_any, field.name)) at(field.place, [&] { reject_name("option", field.name, of_any); });
    const Option* option = find_named(op.options, field.name);
    if (option == nullptr) continue;
    axes.push_back(
        read_axis(*options, field.name, field.name, [&](const std::string& text) { return option->canonical(text); }));
  }
  return axes;
}

// A table's row for layer_norm serves layer_norm_backward too.
Axis table_rows_for(const ShapeTable& table, const Operator& op, const std::string& place) {
  Axis axis;
  for (Settings row : table.rows) {
    const auto wanted = row.extract("op");
    if (wanted && wanted.mapped() != op.name && wanted.mapped() != op.forward) continue;
    std::erase_if(row, [&](const auto& setting) {
      return find_named(op.dimensions, setting.first) == nullptr && find_named(op.options, setting.first) == nullptr;
    });
    axis.add(std::move(row));
  }
  if (axis.size() == 0) reject("{}: the table has no row for {}", place, op.name);
  return axis;
}

Case make_case(const Operator& op, const std::string& dtype, Settings settings) {
  throw_if_interrupted();
  const auto take = [&](const std::string& key, const std::string& fallback) {
    const auto setting = settings.extract(key);
    return setting ? setting.mapped() : fallback;
  };
  std::vector<std::string> sizes;
  sizes.reserve(op.dimensions.size());
  for (const Dimension& one : op.dimensions) sizes.push_back(take(one.name, std::to_string(one.next_from(1))));
  const Shape shape = parse_shape(take("shape", join(sizes, "x")));
  const InputKind inputs = InputKind::parse(take("inputs", "normal"));
  const uint64_t seed = parse_seed(take("seed", "1"));
  return {Problem(op, dtype, shape, settings), inputs, seed};
}

// The part of a sweep that is for one operator.
struct OperatorSweep {
  [[nodiscard]] std::vector<size_t> sizes() const {
    std::vector<size_t> sizes(axes.size());
    std::ranges::transform(axes, sizes.begin(), &Axis::size);
    return sizes;
  }

  const Operator* op;
  std::vector<std::string> dtypes;
  std::vector<Axis> axes;
};

std::vector<Case> cases_of(const std::vector<OperatorSweep>& parts, Cover cover) {
  std::vector<Case> cases;
  size_t turn = 0;
  for (const OperatorSweep& part : parts) {
    for (const std::string& dtype : part.dtypes) {
      for (const std::vector<size_t>& combination : covering(part.sizes(), cover, turn++)) {
        Settings settings;
        for (size_t i = 0; i < combination.size(); ++i) settings.merge(part.axes[i][combination[i]]);
        cases.push_back(make_case(*part.op, dtype, settings));
      }
    }
  }
  return cases;
}

}  // namespace

PlannedSweep plan_sweep(const TomlNode& sweep, const std::filesystem::path& folder) {
  sweep.allow_only(
      {"ops", "dtypes", "rows", "cols", "shapes", "sizes", "table", "inputs", "seeds", "options", "cover"});
  std::vector<const Operator*> ops;
  std::vector<std::string> options;
  for (const TomlNode& name : sweep.items_of(sweep.require("ops").name)) {
    const std::string& text = name.text();
    ops.push_back(&at(name.place, [&]() -> const Operator& { return operator_or_formula(text, folder); }));
    for (const Option& option : ops.back()->options) add_once(options, option.name);
  }
  const Cover cover = read_cover(sweep);
  const std::vector<Axis> shared = read_shared_axes(sweep);
  const TomlNode* table = sweep.find("table");
  const ShapeTable shapes = table != nullptr ? read_shape_table(folder / table->text()) : ShapeTable();

  PlannedSweep planned{.warnings = shapes.warnings};
  std::vector<OperatorSweep> parts;
  for (const Operator* op : ops) {
    OperatorSweep& part = parts.emplace_back(OperatorSweep{
        op, sweep.texts_of("dtypes"), shared + read_size_axes(sweep, *op) + read_option_axes(sweep, *op, options)});
    if (table != nullptr) part.axes.push_back(table_rows_for(shapes, *op, table->place));
    std::erase_if(part.axes, [](const Axis& axis) { return axis.size() == 0; });
    read_axis(sweep, "dtypes", "dtype", [&](const std::string& name) { Problem::example(*op, name); });
    if (part.dtypes.empty()) {
      std::ranges::copy_if(op->dtypes, std::back_inserter(part.dtypes),
                           [&](const std::string& dtype) { return !contains(op->dtypes_on_request, dtype); });
    }
    planned.size += static_cast<double>(part.dtypes.size()) * covering_size(part.sizes(), cover);
  }
  const std::string place = sweep.place + ": this sweep";
  if (planned.size > kMostCases) reject("{}: it makes more than {} cases; try cover = \"pairs\"", place, kMostCases);
  planned.cases = [=] { return at(place, [&] { return cases_of(parts, cover); }); };
  return planned;
}

}  // namespace normcheck
