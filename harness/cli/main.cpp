#include <CLI/CLI.hpp>

#include "harness/cli/commands.h"
#include "harness/worker/worker.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

void add_impl_flag(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--impl", arguments.impls,
                  "A back end, a kernel, a pattern such as 'cpu/*', or a library's path; may repeat")
      ->allow_extra_args(false)
      ->type_name("NAME|LIB.so");
}

template <class Use>
void add_value(CLI::App& command, const std::string& flag, const std::string& type, const std::string& help, Use use) {
  command.add_option_function<std::string>(
             flag, [=](const std::string& text) { at(flag, [&] { use(text); }); }, help)
      ->type_name(type);
}

void add_kernel_flags(CLI::App& command, Arguments& arguments) {
  add_impl_flag(command, arguments);
  add_value(command, "--contract", "FIELDS", "Judge by this contract, not by the kernels' own",
            [&](const std::string& text) { arguments.contract = text; });
  add_value(command, "--supports", "FEATURES", "Give the kernels these features too, as in strides,no_beta",
            [&](const std::string& text) { arguments.supports = text; });
  command.add_option("--known", arguments.known, "A file of known failures; may repeat")
      ->allow_extra_args(false)
      ->type_name("FILE");
  add_value(command, "--threads", "N", "Threads that a kernel may use (1)",
            [&](const std::string& text) { arguments.threads = static_cast<int>(parse_integer(text, 1, 1024)); });
  add_value(command, "--timeout", "S", "Seconds that one call of a kernel may take (60)", [&](const std::string& text) {
    arguments.timeout = parse_number(text);
    if (arguments.timeout <= 0) reject("{} is not above zero", text);
  });
}

CLI::App& add_sweep(CLI::App& app, const std::string& name, const std::string& help, const std::string& suite,
                    Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.preparse_callback([&arguments, suite](size_t) { arguments.subject = suite; });
  command.add_option("suite", arguments.subject, "A stock suite or a TOML file (" + suite + ")");
  add_kernel_flags(command, arguments);
  command.add_option("--op", arguments.ops, "Only these operators")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME,...");
  command.add_option("--dtype", arguments.dtypes, "Only these dtypes")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME,...");
  command.add_option("--out", arguments.out, "The folder to write to (out)")->type_name("DIR");
  add_value(command, "--jobs", "N", "Workers that judge at once (the cores over the threads)",
            [&](const std::string& text) { arguments.jobs = static_cast<int>(parse_integer(text, 1, 1024)); });
  return command;
}

// CLI11 would only say that a word was not expected.
void check_spelling(CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty() || words[0].starts_with('-')) return;
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (!contains(names, words[0])) reject_name("command", words[0], names);

  names.clear();
  for (const CLI::Option* option : app.get_subcommand(words[0])->get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  for (const std::string& word : words) {
    const std::string flag = word.substr(0, word.find('='));
    if (flag.size() > 2 && flag[0] == '-' && std::isdigit(flag[1]) == 0 && !contains(names, flag)) {
      at(words[0], [&] { reject_name("flag", flag, names); });
    }
  }
}

int dispatch(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Tells whether a normalization kernel is right, and how fast it is.", "normcheck");
  app.set_version_flag("--version", NORMCHECK_VERSION);
  app.require_subcommand(0, 1);
  CLI::App& list = *app.add_subcommand("list", "Show the back ends, kernels, operators, input families and suites");
  add_impl_flag(list, arguments);
  CLI::App& run = add_sweep(app, "run", "Judge kernels, and write accuracy.csv", "quick", arguments);
  CLI::App& bench =
      add_sweep(app, "bench", "Judge kernels, then time them, and write speed.csv too", "speed", arguments);
  bench.add_option("--judge", arguments.also_judged, "Judge this suite too, without timing it")
      ->allow_extra_args(false)
      ->type_name("SUITE");
  CLI::App& replay = *app.add_subcommand("replay", "Run one case and explain it");
  replay.add_option("case", arguments.subject, "Such as layer_norm/bf16/64x768/offset=100/seed=3")->required();
  add_kernel_flags(replay, arguments);

  check_spelling(app, {argv + 1, argv + argc});
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    reject("{}; see --help", error.what());
  }
  if (list.parsed()) return list_command(arguments);
  if (run.parsed()) return run_command(arguments);
  if (bench.parsed()) return bench_command(arguments);
  if (replay.parsed()) return replay_command(arguments);
  fmt::print(stderr, "{}", app.help());
  return kBadInput;
}

}  // namespace
}  // namespace normcheck

int main(int argc, char** argv) {
  try {
    if (argc == 2 && std::string_view(argv[1]) == normcheck::kWorkerArgument) normcheck::serve();
    return normcheck::dispatch(argc, argv);
  } catch (const normcheck::InputError& error) {
    std::fprintf(stderr, "normcheck: %s\n", error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "normcheck: internal error, so no verdict stands: %s\n", error.what());
  }
  return normcheck::kBadInput;
}
