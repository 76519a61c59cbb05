// What Python code has given for the cases of one formula: their lines, and the inputs that it makes. It is kept as
// text, which goes to workers and into saved runs, so that those need no Python.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "reference/description/tensor.h"

namespace normcheck {

class Recordings {
 public:
  using Entry = std::pair<std::string, std::string>;  // a key, and a text
  using Text = std::shared_ptr<const std::string>;

  static constexpr std::string_view kHeading = "\n[[recorded.cases]]\n";  // of an entry, at the end of a formula's file

  // Lines that hang only on sizes, options and integers serve every case that has those.
  static std::string key_of_lines(const Problem& problem, Inputs& inputs, bool reads_floats);
  static std::string key_of_inputs(const Problem& problem, uint64_t seed);

  // Null if there is none.
  [[nodiscard]] Text find(const std::string& key) const;
  // The key under which it has the lines for these inputs; or none.
  [[nodiscard]] std::optional<std::string> key_for(const Problem& problem, Inputs& inputs) const;
  void add(const Entry& entry);
  [[nodiscard]] size_t bytes() const { return bytes_; }
  void clear();

  std::function<bool(const Problem&)> has_lines_of;
  std::vector<std::string> made_inputs;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Text> texts_;
  size_t bytes_ = 0;
};

}  // namespace normcheck
