#include "harness/judge/two_stages.h"

#include <atomic>
#include <random>

#include "support/threads.h"

namespace normcheck {
namespace {

// Neighbouring tiles go to the same judges, whichever thread takes them.
constexpr int64_t kMostChunks = 64;

class TwoStages {
 public:
  TwoStages(Tiles& tiles, const std::vector<OutputJudge*>& judges, const std::vector<Stored>& inputs, int threads,
            const TileSample& sample)
      : judges_(judges),
        name_(judges.front()->name),
        tiles_(sample.among(tiles.count(name_))),
        count_(std::ssize(tiles_)),
        inputs_(inputs),
        uncleared_(count_ * judges.size()) {
    for (OutputJudge* judge : judges) {
      judge->sees_all = count_ == tiles.count(name_);
      blank_.push_back(*judge);
    }
    for (int64_t i = 0; i < std::min<int64_t>(threads, count_); ++i) readers_.push_back(tiles.reader(inputs_, threads));
  }

  void screen() {
    const auto note_uncleared = [&](int64_t tile, TileReader& reader, std::vector<OutputJudge>& judges) {
      reader.screen(name_, tiles_[tile], [&](int64_t first, const Expected& expected) {
        for (size_t i = 0; i < judges.size(); ++i) {
          Uncleared& worst = uncleared(tile, i);
          judges[i].screen(first, expected, [&](Uncleared one) { worst = one.excess > worst.excess ? one : worst; });
        }
      });
    };
    for (const std::vector<OutputJudge>& chunk : in_chunks(std::min(count_, kMostChunks), note_uncleared)) {
      for (size_t i = 0; i < judges_.size(); ++i) judges_[i]->append(chunk[i]);
    }
  }

  // A verdict needs only one failure, which is likeliest where the screen was missed by most.
  void simulate_the_worst(size_t judge) {
    constexpr size_t kTried = 4;
    std::vector<Uncleared> all;
    for (int64_t tile = 0; tile < count_; ++tile) {
      if (uncleared(tile, judge).size > 0) all.push_back(uncleared(tile, judge));
    }
    std::ranges::stable_sort(all, std::greater(), &Uncleared::excess);
    for (const Uncleared& one : std::span(all).first(std::min(all.size(), kTried))) {
      OutputJudge trial = blank_[judge];
      settle(one, *readers_.front(), trial);
      if (trial.verdict() != Verdict::fail) continue;
      judges_[judge]->append(trial);
      for (int64_t tile = 0; tile < count_; ++tile) uncleared(tile, judge) = {};
      return;
    }
  }

  void simulate_the_rest() {
    if (std::ranges::none_of(uncleared_, &Uncleared::size)) return;
    // Nothing after the first tile that fails counts.
    std::vector<std::atomic<int64_t>> last_tiles(judges_.size());
    for (std::atomic<int64_t>& last : last_tiles) last = count_;
    const auto settle_uncleared = [&](int64_t tile, TileReader& reader, std::vector<OutputJudge>& judges) {
      for (size_t i = 0; i < judges.size(); ++i) {
        if (uncleared(tile, i).size == 0 || tile > last_tiles[i]) continue;
        settle_tile(tile, reader, judges[i], blank_[i]);
        for (int64_t last = count_; judges[i].verdict() == Verdict::fail && tile < last;)
          last_tiles[i].compare_exchange_strong(last, tile);
      }
    };
    // A blunt stretch down a column shows only within one chunk.
    const int64_t rows = judges_.front()->output().tensor->rows;
    const int64_t most =
        rows < Bluntness::kStretch ? kMostChunks : std::max<int64_t>(rows / (4 * Bluntness::kStretch), 1);
    for (const std::vector<OutputJudge>& chunk : in_chunks(std::min({count_, kMostChunks, most}), settle_uncleared)) {
      for (size_t i = 0; i < judges_.size(); ++i) {
        if (judges_[i]->verdict() != Verdict::fail) judges_[i]->append(chunk[i]);
      }
    }
  }

 private:
  Uncleared& uncleared(int64_t tile, size_t judge) { return uncleared_[tile * judges_.size() + judge]; }

  void settle(const Uncleared& one, TileReader& reader, OutputJudge& judge) const {
    judge.settle(one, [&](std::span<const double> got) { return reader.simulate(name_, one.first, got); });
  }

  void settle_tile(int64_t tile, TileReader& reader, OutputJudge& judge, OutputJudge screening) const {
    std::vector<Uncleared> all;
    reader.screen(name_, tiles_[tile], [&](int64_t first, const Expected& expected) {
      screening.screen(first, expected, [&](Uncleared one) { all.push_back(one); });
    });
    for (size_t i = 0; i < all.size() && judge.verdict() != Verdict::fail; ++i) settle(all[i], reader, judge);
  }

  template <class Visit>
  std::vector<std::vector<OutputJudge>> in_chunks(int64_t chunks, Visit visit) {
    std::vector<std::vector<OutputJudge>> judges(chunks, blank_);
    std::atomic<int64_t> next = 0;
    on_threads(std::ssize(readers_), [&](int64_t thread) {
      for (int64_t chunk = next++, last = -1; chunk < chunks; last = std::exchange(chunk, next++)) {
        for (size_t i = 0; i < blank_.size() && last >= 0; ++i) judges[chunk][i].follow(judges[last][i]);
        for (int64_t tile = count_ * chunk / chunks; tile < count_ * (chunk + 1) / chunks; ++tile)
          visit(tile, *readers_[thread], judges[chunk]);
      }
    });
    return judges;
  }

  const std::vector<OutputJudge*>& judges_;
  std::string_view name_;
  std::vector<int64_t> tiles_;
  int64_t count_;
  StoredInputs inputs_;
  std::vector<OutputJudge> blank_;
  std::vector<std::unique_ptr<TileReader>> readers_;
  std::vector<Uncleared> uncleared_;  // for each tile and judge, the worst
};

}  // namespace

// One is drawn from each of so many equal stretches.
std::vector<int64_t> TileSample::among(int64_t all) const {
  constexpr int64_t kFewest = 8;
  const int64_t count = std::min(all, std::max(kFewest, static_cast<int64_t>(share * static_cast<double>(all))));
  std::mt19937_64 random(seed);
  std::vector<int64_t> tiles(count);
  for (int64_t i = 1; i < count; ++i) {
    const int64_t first = all * i / count;
    tiles[i] = first + static_cast<int64_t>(random() % (all * (i + 1) / count - first));
  }
  tiles.back() = all - 1;
  return tiles;
}

void judge_in_two_stages(Tiles& tiles, const std::vector<OutputJudge*>& judges, const std::vector<Stored>& inputs,
                         int threads, const TileSample& sample) {
  TwoStages stages(tiles, judges, inputs, threads, sample);
  stages.screen();
  for (size_t i = 0; i < judges.size(); ++i) stages.simulate_the_worst(i);
  stages.simulate_the_rest();
}

}  // namespace normcheck
