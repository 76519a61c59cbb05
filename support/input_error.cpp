#include "support/input_error.h"

#include <algorithm>

#include "support/text.h"

namespace normcheck {
namespace {

// Edits that turn a into b. Swapping two neighbours is one edit, since it is one slip of the fingers.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> edits(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        edits[i][j] = i + j;
        continue;
      }
      const size_t replaced = edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      edits[i][j] = std::min({replaced, edits[i - 1][j] + 1, edits[i][j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits[a.size()][b.size()];
}

}  // namespace

void reject_name(std::string_view kind, std::string_view name, const std::vector<std::string>& valid) {
  name = name.substr(0, 80);
  if (valid.empty()) reject("unknown {} '{}'", kind, name);
  const std::string typed = lowercase(name);
  const auto nearest = std::min_element(valid.begin(), valid.end(), [&](const auto& a, const auto& b) {
    return edit_distance(typed, a) < edit_distance(typed, b);
  });
  // More edits than a slip makes mean another name: weight_norm is no misspelt rms_norm.
  if (edit_distance(typed, *nearest) <= std::min<size_t>(1 + typed.size() / 4, 2))
    reject("unknown {} '{}'; did you mean '{}'?", kind, name, *nearest);
  reject("unknown {} '{}'; it must be one of: {}", kind, name, join(valid, ", "));
}

}  // namespace normcheck
