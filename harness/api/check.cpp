#include <normcheck/check.h>

#include "harness/api/guest.h"
#include "harness/files/text_file.h"
#include "harness/worker/library.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

Conclusion check_library(const nc_library* table, const nc_request& request) {
  const auto list = [](const char* text) { return split(text == nullptr ? "" : text, ','); };
  const Guest guest;
  const LocalLibrary library(table);
  Order order{.library = library.path, .ops = list(request.ops), .dtypes = list(request.dtypes)};
  if (request.suite != nullptr) order.subject = request.suite;
  if (request.known != nullptr) order.known = {request.known};
  Report report = prepare(order);
  if (request.out != nullptr) require_writable_folder(request.out);
  sweep(report, false);
  settle(report);
  if (request.out != nullptr) write_files(request.out, files_of(report));
  const Conclusion end = conclude(report, order, true);
  return {end.status, full_text(report, end)};
}

}  // namespace
}  // namespace normcheck

int nc_check(const nc_library* library, const nc_request* request, char** summary) {
  nc_request ours{};
  if (request != nullptr) std::memcpy(&ours, request, std::min(request->size, sizeof ours));
  normcheck::Conclusion end{normcheck::kBadInput};
  try {
    if (request != nullptr && request->size == 0) normcheck::reject("the request's size is not sizeof(nc_request)");
    end = normcheck::check_library(library, ours);
  } catch (const std::exception& error) {
    end.line = error.what();
  }
  if (summary != nullptr) *summary = strdup(end.line.c_str());
  return end.status;
}
