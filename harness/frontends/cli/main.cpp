#include <csignal>

#include "harness/commands/dispatcher.h"
#include "harness/frontends/cli/commands.h"
#include "harness/frontends/cli/flags.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/process.h"
#include "support/text.h"

int main(int argc, char** argv) {
  try {
    normcheck::tolerate_closed_streams();
    if (argc == 2 && std::string_view(argv[1]) == normcheck::kWorkerArgument) normcheck::serve();
    std::signal(SIGXFSZ, SIG_IGN);  // a file that grows too large is then an error like any other
    return normcheck::dispatch(argc, argv);
  } catch (const normcheck::InputError& error) {
    std::fprintf(stderr, "normcheck: %s\n", error.what());
  } catch (const normcheck::Interrupted&) {
    normcheck::end_if_interrupted();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "normcheck: internal error, so no verdict stands: %s\n", error.what());
  }
  // git would take a 2 for a bad commit.
  const bool is_step = normcheck::contains(std::vector<std::string_view>(argv, argv + argc), "--step");
  return is_step ? normcheck::kGiveUp : normcheck::kBadInput;
}
