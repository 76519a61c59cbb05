#include "harness/cases/saved/recognize.h"

#include <numeric>
#include <ranges>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The same sizes in the same order, however they are grouped into dimensions.
bool has_size_of(const SavedTensor& saved, const Tensor& due) {
  if (saved.elements() != due.rows * due.cols) return false;
  int64_t cols = 1;
  for (auto size = saved.shape.rbegin(); size != saved.shape.rend() && cols < due.cols; ++size) cols *= *size;
  return cols == due.cols || due.rows == 0;
}

// The weights are such that an option is worth its own tensors going missing, which makes for the better message.
int misfit(const Problem& problem, const std::vector<SavedTensor>& saved) {
  const Tensors tensors = problem.op().tensors(problem);
  int cost = 0;
  for (const Tensor& tensor : tensors) {
    const SavedTensor* found = find_named(saved, tensor.name);
    if (found == nullptr) {
      cost += !tensor.is_output ? (has_default(problem, tensor) ? 0 : 4) : tensor.feature.empty() ? 1 : 0;
      continue;
    }
    // An output in the wrong shape must not turn the problem into one that it fits.
    const bool fits = tensor.is_output ? found->elements() == tensor.rows * tensor.cols : has_size_of(*found, tensor);
    const bool is_packed = fits && found->type == "u8" && tensor.format->packing > 1 && tensor.cols > 1;
    cost += (found->type == tensor.format->name || is_packed ? 0 : 5) + (fits ? 0 : 2) - 6;
  }
  return cost;
}

// What the tensors can tell: which of them there are, their types, and sizes.
std::vector<std::string> values_to_try(const Option& option, const std::vector<SavedTensor>& saved) {
  if (option.kind == Option::Kind::type && option.typed.empty()) return {};
  std::vector<std::string> values = option.values();
  std::erase(values, "u8");  // files hold codes of any type as that
  if (option.kind != Option::Kind::integer) return values;
  for (const SavedTensor& tensor : saved) {
    for (size_t i = 0; i < tensor.shape.size(); ++i) {
      values.insert(values.end(), {std::to_string(i + 1), std::to_string(tensor.shape[i])});
    }
  }
  return values;
}

const SavedTensor& main_input(const Operator& op, const std::vector<SavedTensor>& saved) {
  std::vector<std::string> wanted;
  for (const Tensor& tensor : possible_tensors(op)) {
    if (tensor.is_output || !tensor.is_main) continue;
    if (const SavedTensor* found = find_named(saved, tensor.name)) return *found;
    wanted.push_back(tensor.name);
  }
  reject("{} is missing; the tensors are: {}", wanted.front(), join(names_of(saved), ", "));
}

// Half of a packed row's last byte may be unused, which another tensor then shows.
Shape unpacked_shape(const SavedTensor& main, const std::vector<SavedTensor>& saved) {
  Shape shape = main.shape;
  if (main.known_format().packing == 1 || shape.empty()) return shape;
  shape.back() = 2 * shape.back() - 1;
  if (shape.back() < 2 || std::ranges::find(saved, shape, &SavedTensor::shape) == saved.end()) ++shape.back();
  return shape;
}

// A size for each of the axes. One that folds stands for any number of the file's, as positions does for H x W.
Shape folded(const Operator& op, Shape sizes, const std::vector<std::string>& axes) {
  const auto axis = std::ranges::find_if(axes, [&](const std::string& name) {
    const Dimension* named = find_named(op.dimensions, name);
    return named != nullptr && named->folds;
  });
  if (axis == axes.end() || sizes.size() + 1 < axes.size()) return sizes;
  const auto first = sizes.begin() + (axis - axes.begin());
  const auto last = sizes.end() - (axes.end() - axis - 1);
  const int64_t product = std::accumulate(first, last, int64_t{1}, std::multiplies());
  sizes.insert(sizes.erase(first, last), product);
  return sizes;
}

// A dimension that is no axis by itself, as in seqs+1, gets the least size that gives such an axis its own.
void solve_for(const Operator& op, size_t dimension, const std::map<std::string, int64_t>& axes, Shape& shape) {
  constexpr int64_t kMost = int64_t{1} << 30;
  for (const auto& [axis, due] : axes) {
    const auto size_at = [&, &axis = axis](int64_t size) {
      Shape sizes = shape;
      sizes[dimension] = size;
      return op.size_of(axis, sizes);
    };
    if (size_at(kMost) <= size_at(1)) continue;
    shape[dimension] = *std::ranges::lower_bound(std::views::iota(1, int{kMost}), due, {}, size_at);
    return;
  }
}

Shape shape_with(const Operator& op, const std::map<std::string, int64_t>& axes, Shape shape) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (axes.contains(op.dimensions[i].name)) shape[i] = axes.at(op.dimensions[i].name);
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!axes.contains(op.dimensions[i].name)) solve_for(op, i, axes, shape);
  }
  return shape;
}

// The main input's, or where the operator names its dimensions, what the inputs show of each.
Shape shape_in(const Operator& op, const Settings& settings, const std::vector<SavedTensor>& saved) {
  if (op.takes_any_rank) return unpacked_shape(main_input(op, saved), saved);
  const Problem example = Problem::example(op, op.dtypes.front(), settings);
  const Tensors present = op.tensors(example);  // whose axes may hang on the options
  std::map<std::string, int64_t> axes;
  for (const Tensor& possible : possible_tensors(op) | std::views::reverse) {
    const Tensor& tensor =
        find_named(present, possible.name) == nullptr ? possible : *find_named(present, possible.name);
    const SavedTensor* found = tensor.is_output ? nullptr : find_named(saved, tensor.name);
    if (found == nullptr || tensor.axes.empty()) continue;
    Shape sizes = folded(op, found->shape, tensor.axes);
    // Weights are often shaped for broadcasting, as C x 1 x 1.
    for (size_t i = sizes.size(); i-- > 0 && sizes.size() > tensor.axes.size();) {
      if (sizes[i] == 1) sizes.erase(sizes.begin() + static_cast<ptrdiff_t>(i));
    }
    if (sizes.size() != tensor.axes.size())
      reject("{} is {}, but {} is due", tensor.name, found->text(), join(tensor.axes, " x "));
    for (size_t i = 0; i < tensor.axes.size(); ++i) axes[tensor.axes[i]] = sizes[i];
  }
  return shape_with(op, axes, example.shape());
}

Settings settings_in(TensorFile& file, const Operator& op) {
  Settings settings = file.metadata;
  std::erase_if(settings, [&](const auto& setting) { return find_named(op.options, setting.first) == nullptr; });
  std::erase_if(file.tensors, [&](const SavedTensor& tensor) {
    const bool is_option = find_named(op.options, tensor.name) != nullptr && tensor.bytes.size() <= sizeof(double) &&
                           tensor.elements() == 1 && find_named(possible_tensors(op), tensor.name) == nullptr;
    if (!is_option) return false;
    double value = 0;
    tensor.known_format().load(reinterpret_cast<const std::byte*>(tensor.bytes.data()), {&value, 1});
    settings[tensor.name] = find_named(op.options, tensor.name)->kind != Option::Kind::flag ? to_text(value)
                            : value != 0                                                    ? "true"
                                                                                            : "false";
    return true;
  });
  return settings;
}

// It changes one option at a time, for as long as that helps.
Problem best_fit(const Operator& op, const std::string& dtype, const Shape& shape, const Settings& settled,
                 const std::vector<SavedTensor>& outlines) {
  Problem best(op, dtype, shape, settled);
  int least = misfit(best, outlines);
  const auto improves = [&](const std::string& option, const std::string& value) {
    Settings settings = settled;
    settings[option] = value;
    settings.insert(best.settings().begin(), best.settings().end());
    try {
      Problem other(op, dtype, shape, settings);
      const int cost = misfit(other, outlines);
      if (cost >= least) return false;
      std::tie(best, least) = std::pair(std::move(other), cost);
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const Option& option : op.options) {
      const bool only_fills = !option.told_to_kernels && option.kind == Option::Kind::choice;
      if (settled.contains(option.name) || option.is_layout || only_fills) continue;
      for (const std::string& value : values_to_try(option, outlines))
        changed = improves(option.name, value) || changed;
    }
  }
  return best;
}

}  // namespace

Problem recognize(const Operator& op, TensorFile& file, const Settings& given) {
  Settings settled = given;
  settled.merge(settings_in(file, op));
  std::vector<SavedTensor> outlines;
  for (SavedTensor& tensor : file.tensors) {
    const Tensor* due = find_named(possible_tensors(op), tensor.name);
    if (due == nullptr) continue;
    widen_indices(tensor, *due->format);
    if (tensor.type == kUntypedPair && due->format->is_integer()) tensor.reinterpret(*due->format);
    outlines.push_back({tensor.name, std::string(tensor.known_format().name), tensor.shape});
  }
  const SavedTensor& main = main_input(op, file.tensors);
  const Shape shape = shape_in(op, settled, file.tensors);
  // A formula may give each of its inputs a type of its own.
  const bool has_dtype = find_named(possible_tensors(op), main.name)->format->name == op.dtypes.front();
  const std::string dtype = has_dtype || contains(op.dtypes, main.type) ? main.type : op.dtypes.front();
  Problem best = best_fit(op, dtype, shape, settled, outlines);
  // An option may give the main input another type, as with a saved f32 sum. The main output then shows the dtype.
  for (const Tensor& tensor : possible_tensors(op)) {
    const SavedTensor* found = tensor.is_output && tensor.is_main ? find_named(outlines, tensor.name) : nullptr;
    if (found == nullptr || found->type == dtype || !contains(op.dtypes, found->type)) continue;
    try {
      Problem other = best_fit(op, found->type, shape, settled, outlines);
      const Tensors tensors = op.tensors(other);
      const Tensor* input = find_named(tensors, main.name);
      if (input != nullptr && input->format->name == main.type && misfit(other, outlines) < misfit(best, outlines))
        best = std::move(other);
    } catch (const InputError&) {
      continue;  // the options that are given do not go with that dtype
    }
  }
  return best;
}

void resolve_aliases(const Operator& op, TensorFile& file) {
  for (const Tensor& tensor : possible_tensors(op)) {
    for (const std::string& alias : tensor.aliases) {
      SavedTensor* found = find_named(file.tensors, alias);
      const bool is_free = find_named(possible_tensors(op), alias) == nullptr && alias.size() > 1;
      if (found != nullptr && is_free && find_named(file.tensors, tensor.name) == nullptr) found->name = tensor.name;
    }
  }
}

void apply_types(const Operator& op, TensorFile& file, Settings types, std::string_view dtype) {
  SavedTensor& main = *find_named(file.tensors, main_input(op, file.tensors).name);
  for (const auto& [name, type] : types) {
    SavedTensor* tensor = find_named(file.tensors, name);
    if (tensor != nullptr && !tensor->reinterpret(format(type)))
      reject("{} is {}, and does not hold values of {}", name, tensor->text(), type);
  }
  if (types.contains(main.name)) dtype = types[main.name];
  const bool is_meant_unsigned =
      main.type == "u8" && contains(op.dtypes, "u8") && !contains(op.dtypes_on_request, "u8");
  if (!contains(op.dtypes, dtype) || is_meant_unsigned || !main.reinterpret(format(dtype))) return;
  // The others were saved in the same way.
  for (const Tensor& tensor : possible_tensors(op, dtype)) {
    SavedTensor* saved = types.contains(tensor.name) ? nullptr : find_named(file.tensors, tensor.name);
    if (saved != nullptr && tensor.format->name == dtype) saved->reinterpret(*tensor.format);
  }
}

const Operator& operator_of(const TensorFile& file, const std::string& given) {
  if (given.empty() && !file.metadata.contains("op")) reject("it does not name its operator; give one");
  return find_operator(given.empty() ? file.metadata.at("op") : given);
}

SharedInputs inputs_among(const std::vector<SavedTensor>& tensors, const Problem& problem) {
  std::vector<SavedTensor> inputs;
  for (const Tensor& tensor : problem.op().tensors(problem)) {
    const SavedTensor* saved = find_named(tensors, tensor.name);
    if (saved != nullptr && !tensor.is_output) inputs.push_back(*saved);
  }
  return share_inputs(std::move(inputs));
}

bool has_default(const Problem& problem, const Tensor& input) {
  return input.rank == 0 && problem.has(input.name) && !problem.sets("scaling");
}

void require_fit(SavedTensor& saved, const Tensor& due) {
  widen_indices(saved, *due.format);
  // NumPy lacks the narrow types. Unsigned bytes are a type of their own, unless they are declared to be another.
  if ((saved.type != "u8" || due.format->is_4_bit()) && due.format->bytes < 4) saved.reinterpret(*due.format);
  if (saved.type == due.format->name && (has_size_of(saved, due) || saved.shape == Shape{due.rows * due.cols})) return;
  reject("{} is {}, but {} {} is due", saved.name, saved.text(), due.format->name, shape_text(due.flat_shape()));
}

}  // namespace normcheck
