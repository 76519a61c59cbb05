#include "onnxruntime/session.h"

namespace impls::ort {
namespace {

Ort::MemoryInfo cpu_memory() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

Ort::Value value_of(const Operand& operand) {
  return Ort::Value::CreateTensor(cpu_memory(), operand.data, operand.bytes, operand.shape.data(), operand.shape.size(),
                                  operand.type);
}

// Making a session takes far longer than most cases, so all are kept. They share one thread pool and one arena.
class Sessions {
 public:
  explicit Sessions(int threads) : threads_(threads) {
    Ort::ThreadingOptions pool;
    pool.SetGlobalIntraOpNumThreads(threads).SetGlobalInterOpNumThreads(1);
    environment_ = Ort::Env(pool, ORT_LOGGING_LEVEL_FATAL, "normcheck");  // errors come as exceptions too
    environment_.DisableTelemetryEvents();
    environment_.CreateAndRegisterAllocator(cpu_memory(), nullptr);
    options_.DisablePerSessionThreads().AddConfigEntry("session.use_env_allocators", "1");
  }

  Ort::Session& get(const std::string& model, int threads) {
    if (threads != threads_) throw Unsupported("the first call has set the number of threads for this process");
    try {
      return sessions_.try_emplace(model, environment_, model.data(), model.size(), options_).first->second;
    } catch (const Ort::Exception& error) {
      if (error.GetOrtErrorCode() != ORT_NOT_IMPLEMENTED) throw;
      throw Unsupported("ONNX Runtime has no CPU kernel for this type");
    }
  }

 private:
  int threads_;
  Ort::Env environment_{nullptr};
  Ort::SessionOptions options_;
  std::map<std::string, Ort::Session> sessions_;
};

Ort::Session& session_for(const Node& node, int threads) {
  static Sessions sessions(threads);
  return sessions.get(model_of(node), threads);
}

}  // namespace

BoundSession::BoundSession(const Node& node, int threads) : session_(session_for(node, threads)) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i].data != nullptr) binding_.BindInput(input_name(i).c_str(), value_of(node.inputs[i]));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].data != nullptr) binding_.BindOutput(output_name(i).c_str(), value_of(node.outputs[i]));
  }
}

}  // namespace impls::ort
