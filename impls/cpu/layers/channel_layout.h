#pragma once

#include "common/call.h"

namespace impls::cpu {

// Cuts the tensors of GroupNorm and BatchNorm into slabs, each of which has all that its statistics depend on; a slab
// into parts, which are summed apart; and those into blocks. None of this depends on the number of threads.
class ChannelLayout {
 public:
  // Some whole groups of channels, in one sample or for BatchNorm in all.
  struct Slab {
    int64_t sample;
    int64_t channel;  // the first
    int64_t width;
  };

  explicit ChannelLayout(const Call& call)
      : channels(call.shape[1]),
        pools_samples(!call.text("training").empty()),
        samples(pools_samples ? 1 : call.shape[0]),
        group(pools_samples || call.flag("instance") ? 1 : channels / static_cast<int64_t>(call.number("groups"))),
        count(group * call.shape[2] * (pools_samples ? call.shape[0] : 1)),
        in_columns(call.flag("channels_last") || call.shape[2] == 1),
        width(in_columns ? channels : std::min(channels, group * divide_up(kLeastBlock, group * call.shape[2]))),
        positions_(call.shape[2]),
        is_matrix_(pools_samples && positions_ == 1),
        lines_(is_matrix_ ? call.shape[0] : positions_),
        blocks_in_sample_(in_columns ? divide_up(lines_, kTallestBlock) : 1),
        blocks_(blocks_in_sample_ * (pools_samples && !is_matrix_ ? call.shape[0] : 1)) {}

  [[nodiscard]] int64_t slabs() const { return samples * divide_up(channels, width); }
  [[nodiscard]] Slab slab(int64_t index) const {
    const int64_t channel = index % divide_up(channels, width) * width;
    return {index / divide_up(channels, width), channel, std::min(width, channels - channel)};
  }

  [[nodiscard]] int64_t slab_elements() const { return count / group * width; }
  // From an element to its like in the next slab.
  [[nodiscard]] int64_t slab_step() const { return width * positions_; }

  [[nodiscard]] int64_t parts() const {
    return std::clamp<int64_t>(std::min(slab_elements() / kLeastPart, blocks_), 1, 16);
  }
  [[nodiscard]] int64_t first_block(int64_t part) const { return blocks_ * part / parts(); }

  [[nodiscard]] View block(const View& tensor, const Slab& slab, int64_t index) const {
    if (!tensor) return {};
    if (!in_columns)
      return {tensor.at(slab.sample + index, slab.channel * positions_), tensor.type, slab.width, positions_,
              positions_};
    const int64_t line = index % blocks_in_sample_ * kTallestBlock;
    const int64_t height = std::min(kTallestBlock, lines_ - line);
    if (is_matrix_) return {tensor.row(line), tensor.type, height, channels, tensor.stride};
    return {tensor.at(slab.sample + index / blocks_in_sample_, line * channels), tensor.type, height, channels,
            channels};
  }

  int64_t channels;
  bool pools_samples;
  int64_t samples;  // that have statistics of their own
  int64_t group;    // channels in each
  int64_t count;    // elements in each group
  bool in_columns;  // whether a channel is a column of a block, and not a row
  int64_t width;    // of the widest slab

 private:
  static constexpr int64_t kTallestBlock = 88;  // a column's sum in f32 then has a depth of at most 4 + 21 + 3
  static constexpr int64_t kLeastBlock = 2048;  // elements
  static constexpr int64_t kLeastPart = 16384;

  static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

  int64_t positions_;
  bool is_matrix_;  // batch x channels, whose blocks run across samples
  int64_t lines_;
  int64_t blocks_in_sample_;
  int64_t blocks_;  // in a slab
};

}  // namespace impls::cpu
