#include "harness/cases/sweep.h"

#include "harness/cases/covering.h"
#include "harness/cases/shape_table.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Axis = std::vector<AxisValue>;

// "3..5" is 3, 4 and 5, and "codes=0..1" is "codes=0" and "codes=1".
std::vector<std::string> expand_range(const std::string& text) {
  const size_t dots = text.find("..");
  if (dots == std::string::npos) return {text};
  const size_t start = text.rfind('=', dots) + 1;
  const int64_t first = parse_integer(trim(text.substr(start, dots - start)), -(int64_t{1} << 44), int64_t{1} << 44);
  const int64_t last = parse_integer(trim(text.substr(dots + 2)), first, first + kMostCases);
  std::vector<std::string> values;
  for (int64_t value = first; value <= last; ++value) values.push_back(text.substr(0, start) + std::to_string(value));
  return values;
}

// `check` sees each value here, so that a mistake is reported where it stands.
template <class Check>
Axis read_axis(const TomlNode& table, const std::string& key, const std::string& setting, Check check) {
  Axis axis;
  for (const TomlNode& item : table.items_of(key)) {
    const std::string& text = item.text();
    at(item.place + ": " + key, [&] {
      for (const std::string& value : expand_range(text)) {
        check(value);
        axis.push_back({item.place, {{setting, value}}});
      }
    });
  }
  return axis;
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
  const int widths =
      (sweep.find("cols") != nullptr) + (sweep.find("shapes") != nullptr) + (sweep.find("table") != nullptr);
  if (widths != 1) reject("{}: a sweep needs exactly one of cols, shapes and table", sweep.place);
  if (sweep.find("shapes") != nullptr && sweep.find("rows") != nullptr) {
    reject("{}: rows does not go with shapes, which have their own", sweep.find("rows")->place);
  }
  const auto size_from = [](int64_t least) {
    return [=](const std::string& text) { parse_integer(text, least, int64_t{1} << 44); };
  };
  return {read_axis(sweep, "rows", "rows", size_from(0)), read_axis(sweep, "cols", "cols", size_from(1)),
          read_axis(sweep, "shapes", "shape", parse_shape), read_axis(sweep, "inputs", "inputs", InputKind::parse),
          read_axis(sweep, "seeds", "seed", parse_seed)};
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
Axis table_rows_for(const Axis& table, const Operator& op, const std::string& place) {
  Axis axis;
  for (AxisValue row : table) {
    const auto wanted = row.settings.extract("op");
    if (wanted && !op.name.starts_with(wanted.mapped())) continue;
    std::erase_if(row.settings, [&](const auto& setting) {
      return setting.first != "rows" && setting.first != "cols" && find_named(op.options, setting.first) == nullptr;
    });
    axis.push_back(std::move(row));
  }
  if (axis.empty()) reject("{}: the table has no row for {}", place, op.name);
  return axis;
}

Case make_case(const Operator& op, const std::string& dtype, Settings settings) {
  const auto take = [&](const char* key, const std::string& fallback) {
    const auto setting = settings.extract(key);
    return setting ? setting.mapped() : fallback;
  };
  const std::string rows = take("rows", "1");
  const Shape shape = parse_shape(take("shape", rows + "x" + take("cols", "1")));
  const InputKind inputs = InputKind::parse(take("inputs", "normal"));
  const uint64_t seed = parse_seed(take("seed", "1"));
  return {Problem(op, dtype, shape, settings), inputs, seed};
}

void add_cases(const Operator& op, const std::string& dtype, const std::vector<Axis>& axes, Cover cover, size_t turn,
               std::vector<Case>& cases) {
  std::vector<size_t> sizes;
  sizes.reserve(axes.size());
  for (const Axis& axis : axes) sizes.push_back(axis.size());
  if (static_cast<double>(cases.size()) + covering_size(sizes, cover) > kMostCases) {
    reject("it makes more than {} cases; try cover = \"pairs\"", kMostCases);
  }
  for (const std::vector<size_t>& combination : covering(sizes, cover, turn)) {
    Settings settings;
    for (size_t i = 0; i < axes.size(); ++i) {
      const Settings& more = axes[i][combination[i]].settings;
      settings.insert(more.begin(), more.end());
    }
    cases.push_back(make_case(op, dtype, settings));
  }
}

}  // namespace

std::vector<Case> expand_sweep(const TomlNode& sweep, const std::filesystem::path& folder) {
  sweep.allow_only({"ops", "dtypes", "rows", "cols", "shapes", "table", "inputs", "seeds", "options", "cover"});
  std::vector<const Operator*> ops;
  std::vector<std::string> options;
  for (const TomlNode& name : sweep.items_of(sweep.require("ops").name)) {
    const std::string& text = name.text();
    ops.push_back(&at(name.place, [&]() -> const Operator& { return find_operator(text); }));
    for (const Option& option : ops.back()->options) {
      if (!contains(options, option.name)) options.push_back(option.name);
    }
  }
  const Cover cover = read_cover(sweep);
  const std::vector<Axis> shared = read_shared_axes(sweep);
  const TomlNode* table = sweep.find("table");
  const Axis table_rows = table != nullptr ? read_shape_table(folder / table->text()) : Axis();

  std::vector<Case> cases;
  size_t turn = 0;
  for (const Operator* op : ops) {
    std::vector<Axis> axes = shared + read_option_axes(sweep, *op, options);
    if (table != nullptr) axes.push_back(table_rows_for(table_rows, *op, table->place));
    std::erase_if(axes, [](const Axis& axis) { return axis.empty(); });

    std::vector<std::string> dtypes;
    const auto check = [&](const std::string& name) { return Problem(*op, name, {1}, {}); };
    for (const AxisValue& dtype : read_axis(sweep, "dtypes", "dtype", check))
      dtypes.push_back(dtype.settings.at("dtype"));
    for (const std::string& dtype : dtypes.empty() ? op->dtypes : dtypes) {
      at(sweep.place + ": this sweep", [&] { add_cases(*op, dtype, axes, cover, turn++, cases); });
    }
  }
  return cases;
}

}  // namespace normcheck
