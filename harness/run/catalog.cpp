#include "harness/run/catalog.h"

#include <fnmatch.h>

#include <functional>
#include <set>

#include "harness/cases/recording.h"
#include "harness/run/call/library.h"
#include "harness/run/workers/worker_process.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

// A build with peers links their interpreter here.
fs::path peers_python() { return program_folder() / "peers-python"; }

Backend hosted(Backend backend, const std::string& host) {
  for (KernelInfo& kernel : backend.kernels) kernel.host = host;
  return backend;
}

// A worker of its own has the code of such formulas, if it is that of the kernels' module.
void record_in_worker(const Backend& backend, const std::string& host, const Selection& selection) {
  for (const KernelInfo& kernel : backend.kernels) {
    const Operator& op = find_operator(kernel.op);
    if (op.recordings == nullptr || host.empty() || has_recorder(op)) continue;
    record_by(op, [worker = std::make_shared<WorkerProcess>(), path = backend.path, host, selection](
                      const Case& test_case, bool wants_lines) {
      const CaseText text{test_case.id(), test_case.saved() ? test_case.saved()->tensors : std::vector<SavedTensor>()};
      const Outcome outcome = worker->ask({.kind = Request::Kind::record,
                                           .cases = {text},
                                           .path = path,
                                           .ops = selection.ops,
                                           .host = host,
                                           .output = wants_lines ? "lines" : ""},
                                          selection.timeout);
      if (!outcome.reply) reject("while {} was recorded: {}", test_case.id(), outcome.cause);
      if (!outcome.reply->recorded.unrecorded.empty()) throw Unrecorded(outcome.reply->recorded.unrecorded);
      return outcome.reply->recorded.recordings;
    });
  }
}

Backend load(const std::string& path, const std::string& host, const Selection& selection) {
  constexpr double kLeastTimeout = 30;  // a large library may take long to come from the disk
  Backend failed{.name = fs::path(path).stem(), .path = path};
  try {
    const Outcome outcome = WorkerProcess().ask({.path = path, .ops = selection.ops, .host = host},
                                                std::max(selection.timeout, kLeastTimeout));
    if (outcome.reply) {
      add_formulas(outcome.reply->backend.formulas);
      record_in_worker(outcome.reply->backend, host, selection);
      return hosted(outcome.reply->backend, host);
    }
    failed.unavailable = "while it was loading: " + outcome.cause;
    failed.broken = true;
  } catch (const InputError& error) {
    failed.unavailable = error.what();
    failed.broken = failed.name == "cpu";  // it needs nothing that the program does not
  }
  return failed;
}

std::set<fs::path> own_files() {
  std::set<fs::path> files;
  std::error_code none_there;
  for (const auto& file : fs::directory_iterator(program_folder() / "backends", none_there)) {
    const fs::path library = fs::path(file).replace_extension(".so");
    const fs::path ending = file.path().extension();
    if (ending == ".so" || ending == ".py" || (ending == ".missing" && !fs::exists(library))) files.insert(file);
  }
  return files;
}

Backend load_own(const fs::path& file, const Selection& selection) {
  if (file.extension() == ".so") return load(file, "", changed(selection, &Selection::ops, {}));
  if (file.extension() == ".missing") return {.name = file.stem(), .unavailable = read_text_file(file)};
  // Whatever version a user's Python happens to have is not swept unasked.
  if (selection.requests.empty() && !selection.for_listing && !fs::exists(peers_python())) {
    return {.name = file.stem(), .unavailable = "it runs when it is named, or in a build with --peers"};
  }
  return load(file, interpreter(selection, true), selection);
}

Backend load_given(const std::string& request, const Selection& selection) {
  if (request.starts_with(kPythonPrefix)) {
    const bool trains =
        std::ranges::any_of(selection.requests, [](const std::string& name) { return name.ends_with("/training"); });
    return load(request + "#" + join(selection.ops, ",") + (trains ? ",training" : ""), interpreter(selection, false),
                selection);
  }
  if (!fs::is_regular_file(request)) reject("{}: there is no such file", request);
  if (!lowercase(request).ends_with(".onnx")) return load(fs::canonical(request), "", selection);
  return load(fs::absolute(request), interpreter(selection, true), selection);
}

Backend load_as_named(const std::string& request, const Selection& selection) {
  const auto [alias, path] = split_alias(request);
  Backend backend = load_given(path, selection);
  if (alias.empty()) return backend;
  for (KernelInfo& kernel : backend.kernels) {
    kernel.name.replace(0, backend.name.size(), alias);
    kernel.alias = alias;
  }
  backend.name = alias;
  return backend;
}

std::string backend_in(const std::string& request) { return request.substr(0, request.find('/')); }

bool asks_for(const std::string& request, const Backend& backend, const KernelInfo& kernel, bool every_kernel) {
  if (request == backend.name) return every_kernel || !kernel.on_request;
  return kernel.name == request || kernel.name.starts_with(request + "/") ||
         fnmatch(request.c_str(), kernel.name.c_str(), 0) == 0;
}

void require_match(const std::string& request, const std::vector<Backend>& backends) {
  std::set<std::string> names;
  for (const fs::path& file : own_files()) names.insert(file.stem());
  for (const Backend& backend : backends) {
    if (!backend.unavailable.empty() && backend_in(request) == backend.name) {
      reject("{} is unavailable: {}", backend.name, backend.unavailable);
    }
    names.insert(backend.name);
    for (const KernelInfo& kernel : backend.kernels) {
      if (asks_for(request, backend, kernel, true)) return;
      names.insert(kernel.name);
    }
  }
  if (!split_alias(request).key.empty())
    reject("{}: only a library, a Python function or a model takes a name", request);
  if (request.find(".py") != std::string::npos) reject("name a Python function as python:FILE.py:FUNCTION");
  reject_name("back end or kernel", request, {names.begin(), names.end()});
}

// A library that is given by its path takes the place of one of ours with its name.
std::vector<Backend> load_all(const Selection& selection, std::vector<std::string>& names) {
  std::vector<Backend> backends;
  std::copy_if(selection.requests.begin(), selection.requests.end(), std::back_inserter(names),
               std::not_fn(is_given_by_path));
  for (const std::string& request : selection.requests) {
    if (!is_given_by_path(request)) continue;
    Backend backend = load_as_named(request, selection);
    if (!backend.unavailable.empty()) reject("{}: {}", request, backend.unavailable);
    backend.given_as = request;
    const Backend* twin = find_named(backends, backend.name);
    if (twin != nullptr && twin->path != backend.path)
      reject("{} and {} are both named {}; tell them apart, as in --impl old=FILE --impl new=FILE", twin->given_as,
             request, twin->name);
    // Naming some of its kernels as well narrows it to those.
    const auto narrows = [&](const std::string& name) { return name.starts_with(backend.name + "/"); };
    if (std::none_of(names.begin(), names.end(), narrows)) names.push_back(backend.name);
    if (twin == nullptr) backends.push_back(std::move(backend));
  }
  for (const fs::path& file : own_files()) {
    const auto means_it = [&](const std::string& name) {
      return fnmatch(backend_in(name).c_str(), file.stem().c_str(), 0) == 0;
    };
    const bool wanted = selection.requests.empty() || std::any_of(names.begin(), names.end(), means_it);
    if (wanted && find_named(backends, file.stem().string()) == nullptr) backends.push_back(load_own(file, selection));
  }
  return backends;
}

// An emulator runs only when it is named, and is not missed when it is not there.
bool is_stand_in(const Backend& backend) {
  return backend.kernels.empty() ? backend.name.ends_with("-emulated") : backend.kernels[0].device == NC_EMULATED;
}

}  // namespace

std::string interpreter(const Selection& selection, bool prefers_peers) {
  if (!selection.python.empty()) return selection.python;
  if (const char* chosen = std::getenv("NORMCHECK_PYTHON"); chosen != nullptr && *chosen != '\0') return chosen;
  return prefers_peers && fs::exists(peers_python()) ? fs::read_symlink(peers_python()).string() : "python3";
}

Setting split_alias(const std::string& request) {
  const size_t end = request.find('=');
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || contains("_-.", letter); };
  std::error_code is_no_file;
  const bool has_one = end != std::string::npos && end > 0 && std::all_of(&request[0], &request[end], is_plain) &&
                       !fs::exists(request, is_no_file);
  return has_one ? Setting{request.substr(0, end), request.substr(end + 1)} : Setting{"", request};
}

bool is_given_by_path(const std::string& request) {
  const std::string path = split_alias(request).value;
  return path.starts_with(kPythonPrefix) || lowercase(path).ends_with(".onnx") || path.ends_with(".so") ||
         path.find(".so.") != std::string::npos;
}

std::vector<Backend> select_backends(const Selection& selection) {
  std::vector<std::string> names;
  std::vector<Backend> backends = at("--impl", [&] { return load_all(selection, names); });
  for (const std::string& name : names) at("--impl", [&] { require_match(name, backends); });
  if (names.empty() && !selection.for_listing) std::erase_if(backends, is_stand_in);
  for (Backend& backend : backends) {
    const std::vector<std::string> wanted = names.empty() ? std::vector{backend.name} : names;
    std::erase_if(backend.kernels, [&](const KernelInfo& kernel) {
      return std::none_of(wanted.begin(), wanted.end(),
                          [&](const auto& name) { return asks_for(name, backend, kernel, selection.every_kernel); });
    });
    if (backend.kernels.empty() && contains(names, backend.name)) {
      reject("--impl: every kernel of {0} runs on request only; name one, or all with '{0}/*'", backend.name);
    }
  }
  if (!names.empty()) std::erase_if(backends, [](const Backend& backend) { return backend.kernels.empty(); });
  return backends;
}

Backend local_backend(const std::string& path, const std::vector<std::string>& ops) {
  Backend backend = hosted(describe_library(path, ops), std::string(kThisProcess));
  std::erase_if(backend.kernels, std::mem_fn(&KernelInfo::on_request));
  return backend;
}

}  // namespace normcheck
