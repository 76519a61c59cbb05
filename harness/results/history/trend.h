// How the error and the time of each kernel have moved over many nights.
#pragma once

#include <optional>

#include "harness/results/history/night.h"

namespace normcheck {

struct Series {
  Measure measure;
  std::vector<size_t> nights;  // that have a measurement of it
  std::vector<Measurement> measurements;
};

// A step or a drift.
struct Shift {
  size_t series;
  size_t from;  // the last night before it
  size_t to;    // the first after it
  double factor;
  bool is_drift;
  std::optional<size_t> gives_back;  // the first night of the gain that it undoes
  std::string_view excuse;           // why one for the worse does not count, if it does not
  bool is_worse = false;
};

struct History {
  // Some series has the last night and another.
  [[nodiscard]] bool can_tell() const;
  [[nodiscard]] bool is_worse() const;
  [[nodiscard]] std::string conclusion() const;

  [[nodiscard]] std::string heading_of(const Shift& shift) const;  // "mine rms_norm f32, time"
  // "a step up by a factor of 2.1 between the commits ..."
  [[nodiscard]] std::string describe(const Shift& shift) const;
  // Empty unless it is for the worse, and between two commits.
  [[nodiscard]] std::string bisect_command(const Shift& shift) const;
  [[nodiscard]] std::string title_of(size_t night) const;  // "1a2b3c4d5e6f (2026-03-04)"
  // All of it, for a terminal.
  [[nodiscard]] std::string text() const;

  std::vector<Night> nights;  // without their measurements
  std::vector<Series> series;
  std::vector<Shift> shifts;         // those for the worse first
  std::vector<std::string> damaged;  // see Nights
};

// See read_nights for the paths. What came before the baseline, which may be null, is accepted. Throws InputError.
History read_history(const std::vector<std::string>& paths, const SavedRun* baseline);

}  // namespace normcheck
