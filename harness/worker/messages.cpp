#include "harness/worker/messages.h"

#include <sys/socket.h>

#include <cerrno>
#include <nlohmann/json.hpp>

namespace normcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Declaration, contract, where, options, types, supports, overwrites, accumulates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedTensor, name, type, shape, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaseText, id, saved)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelInfo, name, op, declared, weights, on_request, device, path, index, runs_once)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Backend, name, version, path, unavailable, kernels, device, gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Element, row, col, got, exact, error, low, high, start)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, impl, output, contract, verdict, cause, score, max_ulp, max_abs, digest,
                                   worst, reading, note, alarms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Explained, fitting, favoured)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, kind, cases, kernels, threads, certify, gpu, path, output, witnesses,
                                   unjudged, compares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, kind, kernel, error, backend, results, nanoseconds, throttled, explained,
                                   advice, observations, reference_share)

namespace {

template <class Move>
bool move_all(void* data, size_t size, Move move) {
  for (size_t moved = 0; moved < size;) {
    const ssize_t count = move(static_cast<char*>(data) + moved, size - moved);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    moved += std::max<ssize_t>(count, 0);
  }
  return true;
}

// A length, then CBOR, which unlike JSON carries NaN, infinities and any bytes in a string.
bool send_value(int socket, const nlohmann::json& value) {
  std::string frame(sizeof(uint64_t), '\0');
  nlohmann::json::to_cbor(value, frame);
  const auto size = static_cast<uint64_t>(frame.size() - sizeof(uint64_t));
  std::memcpy(frame.data(), &size, sizeof size);
  return move_all(frame.data(), frame.size(),
                  [&](char* data, size_t left) { return ::send(socket, data, left, MSG_NOSIGNAL); });
}

template <class Message>
bool receive_value(int socket, Message& message) {
  constexpr uint64_t kLargest = std::is_same_v<Message, Reply> ? 1 << 28 : uint64_t{1} << 44;
  const auto read = [&](char* data, size_t left) { return recv(socket, data, left, 0); };
  uint64_t size = 0;
  if (!move_all(&size, sizeof size, read) || size > kLargest) return false;
  std::string frame(size, '\0');
  if (!move_all(frame.data(), size, read)) return false;
  try {
    nlohmann::json::from_cbor(frame).get_to(message);
    return true;
  } catch (const nlohmann::json::exception&) {
    return false;  // a kernel has damaged the worker
  }
}

}  // namespace

CaseText CaseText::of(const Case& subject) {
  return {subject.id(), subject.saved() ? subject.saved()->tensors : std::vector<SavedTensor>()};
}

Case CaseText::parse() const { return Case::parse(id, {share_inputs(saved)}); }

bool send(int socket, const Request& request) { return send_value(socket, request); }
bool send(int socket, const Reply& reply) { return send_value(socket, reply); }
bool receive(int socket, Request& request) { return receive_value(socket, request); }
bool receive(int socket, Reply& reply) { return receive_value(socket, reply); }

}  // namespace normcheck
