#include "cuda/emulated/shim.h"

#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

namespace impls::cuda {

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
bool runs_reversed = false;
float shared[12288];  // NOLINT(modernize-avoid-c-arrays): 48 KiB, declared so by the kernels

namespace {

namespace context = boost::context;

constexpr size_t kLanes = 32;

struct Thread {
  enum class State { ready, at_shuffle, at_barrier, trapped, ended };

  context::fiber fiber;
  context::fiber scheduler;
  uint3 index;
  State state = State::ready;
  unsigned mask = 0;
  int distance = 0;
  float offered = 0;
  float received = 0;
};

Thread* current = nullptr;

void wait(Thread::State state) {
  Thread& self = *current;
  self.state = state;
  self.scheduler = std::move(self.scheduler).resume();
}

size_t in_order(size_t i, size_t count) { return runs_reversed ? count - 1 - i : i; }

// Returns whether any lane was waiting. CUDA leaves both mistakes undefined, so here they are errors.
bool complete_shuffles(std::span<Thread> warp) {
  unsigned waiting = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane)
    waiting |= (warp[lane].state == Thread::State::at_shuffle ? 1U : 0U) << lane;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    Thread& thread = warp[lane];
    if (thread.state != Thread::State::at_shuffle) continue;
    const size_t source = lane ^ thread.distance;
    if (((thread.mask >> lane) & (thread.mask >> source) & 1) == 0)
      throw std::runtime_error("a shuffle involves a lane outside its mask");
    if ((thread.mask & ~waiting) != 0 || warp[source].mask != thread.mask) {
      throw std::runtime_error("a shuffle's mask names a lane that does not take part");
    }
    thread.received = warp[source].offered;
    thread.state = Thread::State::ready;
  }
  return waiting != 0;
}

// A warp runs as far ahead of the others as it can, which is what makes a missing barrier show.
void run_to_barrier(std::span<Thread> warp) {
  do {
    for (size_t i = 0; i < warp.size(); ++i) {
      current = &warp[in_order(i, warp.size())];
      if (current->state != Thread::State::ready) continue;
      threadIdx = current->index;
      current->fiber = std::move(current->fiber).resume();
      if (current->state == Thread::State::trapped) throw std::runtime_error("the kernel trapped");
    }
  } while (complete_shuffles(warp));
}

void run_block(const std::function<void()>& body) {
  static context::pooled_fixedsize_stack stacks((64 << 10) + 320);  // an odd size spreads the stacks over the cache
  std::vector<Thread> threads(blockDim.x * blockDim.y);
  for (unsigned i = 0; i < threads.size(); ++i) {
    Thread& thread = threads[i];
    thread.index = {i % blockDim.x, i / blockDim.x, 0};
    thread.fiber = context::fiber(std::allocator_arg, stacks, [&](context::fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      body();
      thread.state = Thread::State::ended;
      return std::move(thread.scheduler);
    });
  }
  const size_t warps = threads.size() / kLanes;
  for (size_t waiting = 1; waiting > 0;) {
    for (size_t i = 0; i < warps; ++i) run_to_barrier(std::span(threads).subspan(in_order(i, warps) * kLanes, kLanes));
    waiting = 0;
    for (Thread& thread : threads) {
      if (thread.state != Thread::State::at_barrier) continue;
      thread.state = Thread::State::ready;
      ++waiting;
    }
    if (waiting != 0 && waiting != threads.size())
      throw std::runtime_error("only some threads of a block reach a barrier");
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
void __syncthreads() { wait(Thread::State::at_barrier); }
void __trap() { wait(Thread::State::trapped); }

float __shfl_xor_sync(unsigned mask, float value, int distance) {
  Thread& self = *current;
  self.mask = mask;
  self.distance = distance;
  self.offered = value;
  wait(Thread::State::at_shuffle);
  return self.received;
}
// NOLINTEND(bugprone-reserved-identifier)

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  const size_t threads = blockDim.x * blockDim.y;
  const size_t blocks = gridDim.x * gridDim.y;
  if (blocks == 0 || threads == 0 || threads > 1024 || threads % kLanes != 0 ||
      config.dynamicSmemBytes > sizeof shared) {
    throw std::runtime_error("invalid launch configuration");
  }
  for (size_t i = 0; i < blocks; ++i) {
    const auto block = static_cast<unsigned>(in_order(i, blocks));
    blockIdx = {block % gridDim.x, block / gridDim.x, 0};
    std::memset(shared, 0xFF, config.dynamicSmemBytes);  // NaN, not the zeros that a GPU does not promise
    run_block(thread);
  }
}

}  // namespace impls::cuda

// The runtime, of a device so small that blocks must take many rows in turn, and grids need their second dimension.
cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int /*device*/) {
  *value = attr == cudaDevAttrMultiProcessorCount ? 2 : 100;
  return attr == cudaDevAttrMultiProcessorCount || attr == cudaDevAttrMaxGridDimX ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  if (posix_memalign(devPtr, 256, size) != 0) return cudaErrorMemoryAllocation;
  return cudaMemsetAsync(*devPtr, 0xFF, size, nullptr);
}

cudaError_t cudaFree(void* devPtr) {
  std::free(devPtr);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t /*stream*/) {
  std::memset(devPtr, value, count);
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "not emulated";
}
