#include <cstdio>

#include "cuda/kernels.h"
#include "cuda/partition.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 1024;

struct LossArguments {
  __host__ __device__ bool assume_dense(Type type) { return all(logits.assume(type), dlogits.assume(type)); }

  Tensor logits;
  Tensor weight;
  Tensor loss;
  Tensor dloss;
  Tensor dlogits;
  const int64_t* targets;
  float* losses;  // one for each row, then the divisor, and that of the z-loss
  int64_t ignore_index;
  int64_t rows;
  int64_t cols;
  bool per_row;
  bool averages;
  float smoothing;
  float cap;
  float z_loss;
};

// -1 if the row is ignored. A launch cannot return an error, so a target out of range stops the kernel.
STEP int64_t target_of(const LossArguments& a, int64_t row) {
  const int64_t target = a.targets[row];
  if (target == a.ignore_index) return -1;
  if (target < 0 || target >= a.cols) {
    printf("target[%ld] is %ld, but the classes are 0 to %ld\n", row, target, a.cols - 1);
    __trap();
  }
  return target;
}

STEP float weight_of(const LossArguments& a, int64_t target) {
  return target < 0 ? 0 : a.weight ? load_one(a.weight, 0, target) : 1;
}

// For one block, in a fixed order.
template <class Term>
STEP float sum_over_rows(int64_t rows, Term term) {
  double own = 0;
  for (int64_t row = threadIdx.x; row < rows; row += blockDim.x) own += term(row);
  float sum[1] = {static_cast<float>(own)};
  across_group(sum, 0, Plus());
  return sum[0];
}

__global__ void __launch_bounds__(kThreads) divisor_kernel(LossArguments a) {
  const float weights = sum_over_rows(a.rows, [&](int64_t row) { return weight_of(a, target_of(a, row)); });
  const float count = a.weight ? sum_over_rows(a.rows, [&](int64_t row) { return target_of(a, row) >= 0; }) : weights;
  if (threadIdx.x != 0) return;
  a.losses[a.rows] = a.averages ? weights : 1;
  a.losses[a.rows + 1] = a.averages ? count : 1;
}

__global__ void __launch_bounds__(kThreads) reduce_kernel(LossArguments a) {
  const float total = sum_over_rows(a.rows, [&](int64_t row) { return a.losses[row]; });
  if (threadIdx.x == 0) store_one(a.loss, 0, 0, total / a.losses[a.rows]);
}

STEP void give_loss(const LossArguments& a, int64_t row, float loss) {
  a.losses[row] = loss;
  if (a.per_row) store_one(a.loss, row, 0, loss);
}

// divisor_kernel has checked the targets.
template <class Share>
__global__ void __launch_bounds__(kThreads, 1) loss_kernel(LossArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const int64_t target = a.targets[row] == a.ignore_index ? -1 : a.targets[row];
  const auto x = read_row(share, a.logits, row);
  const Partition partition = partition_of(share, x);
  if (a.dloss) {
    const float factor = load_one(a.dloss, a.per_row ? row : 0, 0) * weight_of(a, target) / a.losses[a.rows];
    const float share_of_p = factor / partition.sum;
    share.each_inside([&](int step, Place at) {
      const Chunk chunk = x(step, at);
      const auto gradient = [&](int i) {
        return share_of_p * expf(chunk[i] - partition.max) - (at.col + i == target ? factor : 0);
      };
      store(a.dlogits, row, at, target < 0 ? Chunk{} : chunk_of(gradient));
    });
  } else if (threadIdx.x == 0) {
    give_loss(a, row,
              target < 0
                  ? 0
                  : weight_of(a, target) * (logf(partition.sum) - (load_one(a.logits, row, target) - partition.max)));
  }
}

STEP float capped(const LossArguments& a, float logit) {
  return a.cap == 0 ? logit : a.cap * tanhf(logit * (1 / a.cap));
}

// The weight that smoothing gives to each class.
STEP Chunk spread_chunk(const LossArguments& a, Place at) {
  const Chunk weights = load(a.weight, 0, {at.col, a.weight ? at.count : 0});
  const float share = a.smoothing / static_cast<float>(a.cols);
  return chunk_of([&](int i) { return a.weight ? share * weights[i] : share; });
}

// The same with label smoothing, a soft cap or a z-loss.
template <class Share>
__global__ void __launch_bounds__(kThreads, 1) regularized_loss_kernel(LossArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const int64_t target = a.targets[row];
  if (target == a.ignore_index) {
    if (a.dloss) share.each_inside([&](int /*step*/, Place at) { store(a.dlogits, row, at, Chunk{}); });
    if (!a.dloss && threadIdx.x == 0) give_loss(a, row, 0);
    return;
  }
  const auto z = read_row(share, a.logits, row, [&](const Bits& bits, Place) {
    const Chunk logits = unpack(bits, a.logits.type);
    return chunk_of([&](int i) { return capped(a, logits[i]); });
  });
  const Partition partition = partition_of(share, z);
  const float log_sum = logf(partition.sum);
  const float lse = partition.max + log_sum;
  const float kept = (1 - a.smoothing) * weight_of(a, target);
  const float z_loss = a.z_loss * (a.losses[a.rows] / a.losses[a.rows + 1]);
  if (!a.dloss) {
    const float smoothed = a.smoothing == 0 ? 0 : share.sum([&](int step, Place at) {
      const Chunk zs = z(step, at);
      const Chunk spread = spread_chunk(a, at);
      return chunk_of([&](int i) { return spread[i] * (log_sum - (zs[i] - partition.max)); });
    });
    const float chosen = capped(a, load_one(a.logits, row, target));
    if (threadIdx.x == 0)
      give_loss(a, row, kept * (log_sum - (chosen - partition.max)) + smoothed + z_loss * lse * lse);
    return;
  }
  const float all_spread =
      a.weight ? share.sum([&](int /*step*/, Place at) { return spread_chunk(a, at); }) : a.smoothing;
  const float of_exp = (kept + all_spread + 2 * z_loss * lse) / partition.sum;
  const float factor = load_one(a.dloss, a.per_row ? row : 0, 0) / a.losses[a.rows];
  share.each_inside([&](int step, Place at) {
    const Chunk zs = z(step, at);
    const Chunk spread = spread_chunk(a, at);
    const auto gradient = [&](int i) {
      const float tanh = a.cap == 0 ? 0 : zs[i] * (1 / a.cap);
      const float wanted = spread[i] + (at.col + i == target ? kept : 0);
      return factor * (of_exp * expf(zs[i] - partition.max) - wanted) * (1 - tanh * tanh);
    };
    store(a.dlogits, row, at, chunk_of(gradient));
  });
}

// Those options come with vocabularies, which no share holds.
Launch<LossArguments> launch_for_loss(const Call& call, const LossArguments& a) {
  if (a.smoothing == 0 && a.cap == 0 && a.z_loss == 0)
    return choose(FloatShares<4, 0>(), call, a, {kThreads}, []<class Share>(Share*) { return loss_kernel<Share>; });
  return choose(Bf16Shares<0>(), call, a, {kThreads},
                []<class Share>(Share*) { return regularized_loss_kernel<Share>; });
}

class CrossEntropy : public Kernel {
 public:
  explicit CrossEntropy(const Call& call)
      : losses_(allocate<float>(call.rows + 2)),
        arguments_{Tensor(call["logits"]),
                   Tensor(call["weight"]),
                   Tensor(call["loss"]),
                   Tensor(call["dloss"]),
                   Tensor(call["dlogits"]),
                   call["target"].row<int64_t>(0),
                   losses_.get(),
                   static_cast<int64_t>(call.number("ignore_index")),
                   call.rows,
                   call.cols,
                   call.text("reduction") == "none",
                   call.text("reduction") == "mean",
                   static_cast<float>(call.number("label_smoothing")),
                   static_cast<float>(call.number("softcap")),
                   static_cast<float>(call.number("z_loss"))},
        launch_(launch_for_loss(call, arguments_)) {}

  void run() override {
    in_one_block(divisor_kernel);
    launch_(arguments_);
    if (arguments_.loss && !arguments_.per_row) in_one_block(reduce_kernel);
  }

 private:
  void in_one_block(void (*kernel)(LossArguments)) const {
    Launch<LossArguments>{kernel, 1, dim3(arguments_.rows < kThreads ? kWarp : kThreads), launch_.stream}(arguments_);
  }

  DeviceArray<float> losses_;
  LossArguments arguments_;
  Launch<LossArguments> launch_;
};

}  // namespace

std::unique_ptr<Kernel> cross_entropy(const Call& call) { return make<CrossEntropy>(call); }

}  // namespace impls::cuda
