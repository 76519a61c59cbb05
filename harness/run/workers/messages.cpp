#include "harness/run/workers/messages.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <tuple>

#include "harness/cases/recording.h"

namespace normcheck {
namespace {

// What travels of each. Both ends are one build, so numbers go as they lie in memory.
auto fields(DeclarationText& it) {
  return std::tie(it.contract, it.where, it.options, it.types, it.supports, it.overwrites, it.accumulates);
}
auto fields(Region::Condition& it) { return std::tie(it.field, it.modulus, it.relation, it.values); }
auto fields(Declaration& it) {
  return std::tie(it.text, it.contract, it.domain.conditions, it.built_in, it.output_types, it.supports, it.overwrites,
                  it.accumulates);
}
auto fields(SavedTensor& it) { return std::tie(it.name, it.type, it.shape, it.bytes); }
auto fields(CaseText& it) { return std::tie(it.id, it.saved, it.recordings, it.unrecorded); }
auto fields(KernelInfo& it) {
  return std::tie(it.name, it.op, it.declared, it.weights, it.on_request, it.device, it.path, it.index, it.host,
                  it.alias, it.runs_once, it.may_be_on_gpu, it.untimed);
}
auto fields(Backend& it) {
  return std::tie(it.name, it.version, it.path, it.unavailable, it.kernels, it.device, it.gpus, it.isa, it.formulas);
}
auto fields(Harm& it) {
  return std::tie(it.elements, it.wrong, it.is_estimate, it.pattern, it.error_ratio, it.good_bits, it.zeroed,
                  it.not_finite, it.hidden);
}
auto fields(Result& it) {
  return std::tie(it.impl, it.output, it.contract, it.verdict, it.cause, it.score, it.max_ulp, it.max_abs, it.digest,
                  it.worst, it.settled, it.note, it.traceback, it.warning, it.has_compared, it.absence, it.repeated,
                  it.run_alone, it.alarms, it.harm, it.decided, it.configs);
}
auto fields(Advice& it) { return std::tie(it.sure, it.guess); }
auto fields(Explained& it) { return std::tie(it.fitting, it.favoured, it.unproven, it.covered); }
auto fields(Observations::value_type& it) { return std::tie(it.first, it.second); }
auto fields(Request& it) {
  return std::tie(it.kind, it.cases, it.kernels, it.threads, it.certify, it.path, it.output, it.controls, it.unjudged,
                  it.compares, it.judges, it.to_time, it.digests, it.ops, it.formulas, it.cause);
}
auto fields(Reply& it) {
  return std::tie(it.kind, it.kernel, it.config, it.error, it.backend, it.results, it.laps, it.notes, it.recorded,
                  it.explained, it.advice, it.observations, it.hoarder, it.hoarded, it.reference_share);
}

struct Packer {
  void move(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
  void fit(auto& /*list*/, size_t /*size*/) {}

  std::string bytes;
};

// A kernel may have damaged the worker, so no length is taken on trust.
struct Unpacker {
  void move(void* data, size_t size) {
    is_whole = is_whole && size <= bytes.size();
    if (is_whole && size > 0) bytes.remove_prefix(bytes.copy(static_cast<char*>(data), size));
  }
  void fit(auto& list, size_t size) {
    is_whole = is_whole && size <= bytes.size();
    list.resize(is_whole ? size : 0);
  }

  std::string_view bytes;
  bool is_whole = true;
};

template <class Archive, class Value>
void transfer(Archive& archive, Value& value) {
  if constexpr (std::is_trivially_copyable_v<Value>) {
    archive.move(&value, sizeof value);
  } else if constexpr (std::is_same_v<Value, Settings>) {
    std::vector<std::pair<std::string, std::string>> pairs(value.begin(), value.end());
    transfer(archive, pairs);
    value.insert(pairs.begin(), pairs.end());
  } else if constexpr (requires { value.data(); }) {
    size_t size = value.size();
    transfer(archive, size);
    archive.fit(value, size);
    if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
      archive.move(value.data(), value.size() * sizeof(typename Value::value_type));
    } else {
      for (auto& item : value) transfer(archive, item);
    }
  } else {
    std::apply([&](auto&... field) { (transfer(archive, field), ...); }, fields(value));
  }
}

// After `room` bytes for the caller.
template <class Message>
std::string packed(const Message& message, size_t room) {
  Packer packer{std::string(room, '\0')};
  transfer(packer, const_cast<Message&>(message));  // which a Packer only reads
  return std::move(packer.bytes);
}

template <class Message>
bool unpack(std::string_view bytes, Message& message) {
  Unpacker unpacker{bytes};
  message = {};
  transfer(unpacker, message);
  return unpacker.is_whole && unpacker.bytes.empty();
}

template <class Move>
bool move_all(void* data, size_t size, Move move) {
  for (size_t moved = 0; moved < size;) {
    const ssize_t count = move(static_cast<char*>(data) + moved, size - moved);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    moved += std::max<ssize_t>(count, 0);
  }
  return true;
}

// A length, then the message.
template <class Message>
bool send_value(int socket, const Message& message) {
  std::string frame = packed(message, sizeof(uint64_t));
  const uint64_t size = frame.size() - sizeof(uint64_t);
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
  return move_all(frame.data(), size, read) && unpack(frame, message);
}

}  // namespace

void KernelInfo::declare(const DeclarationText& more, const std::vector<const Operator*>& others,
                         std::string_view prefix) {
  if (more != DeclarationText())
    declared = Declaration::parse(declared.text.with(more), find_operator(op), others, prefix);
}

CaseText CaseText::of(const Case& test_case) {
  CaseText text{test_case.id(), test_case.saved() ? test_case.saved()->tensors : std::vector<SavedTensor>()};
  try {
    trim_recordings(test_case.problem().op());
    text.recordings = recordings_for(test_case);
  } catch (const Unrecorded& error) {
    text.unrecorded = error.what();
  }
  return text;
}

Case CaseText::parse() const {
  Case test_case = Case::parse(id, {share_inputs(saved)});
  for (const Recordings::Entry& entry : recordings) test_case.problem().op().recordings->add(entry);
  return test_case;
}

std::string encode(const Reply& reply) { return packed(reply, 0); }
bool decode(std::string_view bytes, Reply& reply) { return unpack(bytes, reply); }

bool send(int socket, const Request& request) { return send_value(socket, request); }
bool send(int socket, const Reply& reply) { return send_value(socket, reply); }
bool receive(int socket, Request& request) { return receive_value(socket, request); }
bool receive(int socket, Reply& reply) { return receive_value(socket, reply); }

}  // namespace normcheck
