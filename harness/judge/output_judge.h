#pragma once

#include "harness/judge/bluntness.h"
#include "harness/judge/element.h"
#include "harness/judge/gain.h"
#include "harness/judge/sieve.h"
#include "harness/judge/stored.h"

namespace normcheck {

// Neighbours in a row that a formula's screen has not cleared.
struct Uncleared {
  int64_t first = 0;  // in the order of the rows
  int64_t size = 0;
  double excess = 0;  // the largest error over what the screen clears
};

// Judges one output of one kernel as the reference streams by.
class OutputJudge {
 public:
  // The scales of an output of codes are among `tensors`, which must outlive it.
  OutputJudge(const Stored& output, std::span<const Stored> tensors);

  // With bounds that are final. A shared output comes whole, with 0 for `row`.
  void add(int64_t row, const Expected& expected);
  // In the place of that: takes in the elements from `first` on that the screen clears, and tells of the
  // rest. Each run must then be settled by the full bounds, until one fails.
  void screen(int64_t first, const Expected& expected, const std::function<void(Uncleared)>& note);
  void settle(const Uncleared& run, const std::function<Expected(std::span<const double> got)>& simulate);
  // Starts from the worst that a judge of earlier elements has seen, which saves looking at most others.
  void follow(const OutputJudge& earlier) { std::tie(result_, blanks_) = std::tie(earlier.result_, earlier.blanks_); }
  // Takes in the judge of other elements.
  void append(const OutputJudge& later);
  void fail_for(const Gain& gain);
  // Each element is within its bound, but that says too little.
  [[nodiscard]] bool is_only_blunt() const { return verdict() == Verdict::pass && result().verdict != Verdict::pass; }
  // The exact values are then noise, and a distance in their ulps would mean nothing.
  void take_zero_for_answer() { std::tie(blanks_[0].is_answer, result_.max_ulp) = std::pair(true, 0); }
  // The verdict, cause, figures and worst element.
  [[nodiscard]] Result result() const;

  // Of the rows so far.
  [[nodiscard]] Verdict verdict() const { return result_.verdict; }
  [[nodiscard]] const Stored& output() const { return output_; }

  std::string_view name;
  bool sees_all = true;  // and not a sample

 private:
  struct Run;
  struct Survey;

  // An output that is all zero, or all NaN. A pass says nothing if that would pass too, and is not the answer.
  struct Blank {
    double value;
    bool fails = false;
    bool is_answer = true;
  };

  [[nodiscard]] bool blanks_fail() const { return blanks_[0].fails && blanks_[1].fails; }
  [[nodiscard]] Records records(double scale) const;
  void try_blanks(const Run& run, const Expected& expected);
  template <class Use>
  void for_runs(int64_t first, const Expected& expected, Use use) const;
  // With `only_passes` it takes in nothing but the distances of a run that does not pass, and gives its largest score.
  double add_run(int64_t row, int64_t col, const Expected& expected, bool only_passes = false);
  [[nodiscard]] double excess_of(int64_t row, int64_t col, const Run& run, const Survey& survey) const;
  [[nodiscard]] bool sifts(Run& run, const Expected& expected, Scale scale, bool only_passes) const;
  void note_sizes(int64_t row, int64_t col, const Run& run, const Expected& expected);
  [[nodiscard]] ElementVerdict judged_at(const Run& run, const Expected& expected, size_t element) const;
  void add_unscaled(int64_t row, int64_t col, const Run& run, const Expected& expected, Scale scale);
  void examine(int64_t row, int64_t col, const Run& run, const Expected& expected, double scale);
  void leave_undecided(size_t elements, std::string_view cause);

  Stored output_;
  std::span<const Stored> tensors_;
  Grid grid_;
  double zero_ = 0;
  int64_t block_ = 0;
  int64_t seen_ = 0;
  std::array<Blank, 2> blanks_;
  int64_t unbounded_ = 0;  // elements
  Bluntness bluntness_;
  Result result_;
};

}  // namespace normcheck
