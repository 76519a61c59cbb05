#include "harness/frontends/cli/flags.h"

#include <CLI/CLI.hpp>

#include "harness/frontends/cli/commands.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

void add_impl_flag(CLI::App& command, RunOptions& options) {
  command
      .add_option(
          "--impl", options.impls,
          "A back end, a kernel, a pattern such as 'cpu/*', a library, a Python function or a model; may repeat. "
          "old=LIB.so gives it a name")
      ->allow_extra_args(false)
      ->type_name("NAME|LIB.so|python:FILE:FUNCTION|MODEL.onnx");
}

template <class Use>
void add_value(CLI::App& command, const std::string& flag, const std::string& type, const std::string& help, Use use) {
  command.add_option_function<std::string>(
             flag, [=](const std::string& text) { at(flag, [&] { use(text); }); }, help)
      ->type_name(type);
}

void add_list(CLI::App& command, const std::string& flag, const std::string& help, std::vector<std::string>& list) {
  command.add_option(flag, list, help)->delimiter(',')->allow_extra_args(false)->type_name("NAME,...");
}

void add_filters(CLI::App& command, RunOptions& options) {
  add_list(command, "--op", "Only these operators; a .toml file is a formula", options.ops);
  add_list(command, "--dtype", "Only these dtypes", options.dtypes);
}

void add_declaration(CLI::App& command, RunOptions& options) {
  for (const DeclarationField& field : kDeclarationFields) {
    command
        .add_option("--" + std::string(field.name), options.declared.*field.text,
                    fmt::format("{}, as in {}", field.meaning, field.example))
        ->multi_option_policy(CLI::MultiOptionPolicy::Join)
        ->delimiter(',')
        ->type_name("LIST");
  }
}

void add_known_flag(CLI::App& command, RunOptions& options) {
  command.add_option("--known", options.known, "A file of known failures; may repeat")
      ->allow_extra_args(false)
      ->type_name("FILE");
}

void add_strict_flag(CLI::App& command, RunOptions& options) {
  command.add_flag("--strict", options.strict, "Let a warning fail the run");
}

void add_out_flag(CLI::App& command, Arguments& arguments) {
  command.add_option("--out", arguments.out, "The folder to write to (out)")->type_name("DIR");
}

void add_kernel_flags(CLI::App& command, RunOptions& options) {
  add_impl_flag(command, options);
  add_declaration(command, options);
  add_known_flag(command, options);
  add_value(command, "--threads", "N", "Threads that a kernel may use (1)",
            [&](const std::string& text) { options.threads = static_cast<int>(parse_integer(text, 1, 1024)); });
  add_value(command, "--timeout", "S", "Seconds that one call of a kernel may take (60)", [&](const std::string& text) {
    options.timeout = parse_number(text);
    if (options.timeout <= 0) reject("{} is not above zero", text);
  });
}

void add_jobs_flag(CLI::App& command, RunOptions& options) {
  add_value(command, "--jobs", "N", "Workers that judge at once (the cores over the threads)",
            [&](const std::string& text) { options.jobs = static_cast<int>(parse_integer(text, 1, 1024)); });
}

void add_judge_flag(CLI::App& command, RunOptions& options) {
  command.add_option("--judge", options.also_judged, "Judge this suite too, without timing it")
      ->allow_extra_args(false)
      ->type_name("SUITE");
}

void add_tighten_flag(CLI::App& command, RunOptions& options) {
  add_value(command, "--tighten", "S", "Seconds for further passes over loose timings (half the time so far)",
            [&](const std::string& text) { options.tighten = parse_integer(text, 0, 10'000'000); });
}

void add_resume_flag(CLI::App& command, Arguments& arguments) {
  command.add_flag("--resume", arguments.resumes, "Go on with the unfinished run in the folder, if there is one");
}

uint64_t seed_in(const std::string& text) { return parse_integer(text, 0, int64_t{1} << 48); }

// An unset variable in a script must not pass for a flag that was left out.
void require_filled(CLI::App& command, std::initializer_list<const char*> names) {
  for (const char* name : names)
    command.get_option(name)->check(
        [](const std::string& text) { return std::string(text.empty() ? "it is empty" : ""); });
}

void add_sweep_flags(CLI::App& command, const std::string& suite, Arguments& arguments) {
  RunOptions& options = arguments.options;
  command.preparse_callback([&options, suite](size_t) { options.suite = suite; });
  command.add_option("suite", options.suite, "A stock suite, a TOML file or a case id (" + suite + ")");
  add_kernel_flags(command, options);
  add_filters(command, options);
  add_out_flag(command, arguments);
  add_jobs_flag(command, options);
  add_strict_flag(command, options);
  add_list(command, "--fail-on", "Only these back ends fail the run; faults in the others are findings",
           options.fail_on);
  add_value(command, "--shard", "I/N", "Only part I of N, counted from 0; see merge",
            [&](const std::string& text) { options.shard = Shard::parse(text); });
}

void add_search_flags(CLI::App& command, Arguments& arguments) {
  RunOptions& options = arguments.options;
  add_sweep_flags(command, "quick", arguments);
  command.preparse_callback([&](size_t) { options.search = 60; });
  command.get_option("suite")->description("The suite whose operators and options it starts from (quick)");
  add_value(command, "--seconds", "S", "How long to search (60)", [&](const std::string& text) {
    options.search = parse_number(text);
    if (options.search <= 0 || options.search > 1e7) reject("{} is not above zero and at most 1e7", text);
  });
  add_value(command, "--seed", "N", "The same seed draws the same cases (1)",
            [&](const std::string& text) { options.seed = seed_in(text); });
}

void add_bisect_flags(CLI::App& command, Arguments& arguments) {
  RunOptions& options = arguments.options;
  Search& search = arguments.search;
  command.preparse_callback([&](size_t) { options.suite.clear(); });
  command.add_option("suite", options.suite, "A stock suite, a TOML file or a case id (quick; speed for --for speed)");
  CLI::Option* good = command.add_option("--good", search.good, "A commit without the change")->type_name("REV");
  CLI::Option* bad = command.add_option("--bad", search.bad, "A later one with it")->type_name("REV");
  command.add_option("--build", search.build, "A shell command that builds the kernel")->type_name("CMD");
  add_value(command, "--for", "CHANGE",
            "fail, accuracy, speed or bits (the first of fail, accuracy and bits that shows)",
            [&](const std::string& text) {
              const auto* found = std::ranges::find(kSymptomNames, text);
              if (found == kSymptomNames.end())
                reject_name("change", text, {kSymptomNames.begin(), kSymptomNames.end()});
              search.symptom = static_cast<Symptom>(found - kSymptomNames.begin());
            });
  CLI::Option* slight = command.add_flag("--slight", search.takes_slight,
                                         "With --for accuracy: any rise of the mean error that trend shows");
  command.add_flag("--step", search.is_step, "Judge the working directory alone, for git bisect run")
      ->excludes(good, bad, slight);
  command.add_option("--against", search.against, "For a step: the run of a good commit")->type_name("DIR");
  add_kernel_flags(command, options);
  add_judge_flag(command, options);
  command.add_option("--pytest", search.tests, "A file or a folder of tests that call match, in the place of --impl")
      ->type_name("TESTS")
      ->allow_extra_args(false)
      ->excludes("--impl", "suite", "--judge", "--known");
  add_filters(command, options);
  add_jobs_flag(command, options);
}

void add_nightly_flags(CLI::App& command, Arguments& arguments) {
  NightlyOptions& options = arguments.nightly;
  command.add_option("--build", options.build, "Builds the kernels first; if it fails, nothing is run")
      ->type_name("CMD");
  command.add_option("--suite", arguments.options.suite, "What is judged (nightly)")->type_name("SUITE");
  command.add_option("--timed", options.timed, "What is timed too (speed)")->type_name("SUITE");
  CLI::Option* no_timing = command.add_flag("--no-timing")->description("Time nothing");
  add_value(command, "--search", "S", "Search fresh cases for so long (60 with the suite nightly, and else 0)",
            [&](const std::string& text) { options.search = parse_integer(text, 0, 10'000'000); });
  add_value(command, "--seed", "N", "Of that search (the date)",
            [&](const std::string& text) { options.seed = seed_in(text); });
  command.add_option("--also", options.also, "A further check, which gets the suite and the folder as $1 and $2")
      ->type_name("CMD");
  command.add_option("--versus", options.versus, "The kernel that speed-ups are taken over")->type_name("IMPL");
  add_value(command, "--baseline", "DIR", "The run to compare with (out/baseline)",
            [&](const std::string& text) { options.baseline = text; });
  add_value(command, "--history", "DIR", "Where the nights are kept (history, inside --out)",
            [&](const std::string& text) { options.history = text; });
  command.add_flag("--accept", options.accepts, "Run nothing, and make the last run the baseline");
  add_value(command, "--slurm", "N", "Run as N shards under Slurm, and wait for them",
            [&](const std::string& text) { options.shards = static_cast<int>(parse_integer(text, 1, 9999)); });
  command.add_option("--sbatch", options.sbatch_flags, "Hand this to sbatch; may repeat")
      ->allow_extra_args(false)
      ->type_name("FLAG");
  command.add_flag_callback("--no-wait", [&] { options.waits = false; }, "Only submit");
  add_value(command, "--part", "", "", [&](const std::string& text) {
    options.part = text == "shard" ? NightlyOptions::Part::shard : NightlyOptions::Part::gather;
  });
  add_sweep_flags(command, "nightly", arguments);
  add_judge_flag(command, arguments.options);
  add_resume_flag(command, arguments);
  for (const char* hidden : {"--part", "--shard", "suite"}) command.get_option(hidden)->group("");
  command.get_option("--out")->description("For the run and its reports (out/nightly)");
  // A script may give its own defaults first.
  for (const char* name : {"--build", "--suite", "--timed", "--search", "--seed", "--also", "--versus", "--baseline",
                           "--history", "--slurm", "--out"}) {
    command.get_option(name)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    require_filled(command, {name});
  }
  command.preparse_callback(
      [&](size_t) { std::tie(arguments.options.suite, arguments.out) = std::pair("nightly", "out/nightly"); });
  command.parse_complete_callback(
      [&options, no_timing] { options.timed = no_timing->count() > 0 ? "" : options.timed; });
}

void add_report_flags(CLI::App& command, ReportOptions& options) {
  command.add_option("folder", options.folder, "What run, bench, judge or merge has written")->required();
  command.add_option("--baseline", options.baseline, "An earlier run to compare it with")->type_name("DIR");
  command.add_option("--history", options.history, "The nights up to this run; see trend")->type_name("DIR");
  command.add_option("--search", options.search, "A search that belongs to this run")->type_name("DIR");
  command.add_option("--versus", options.versus, "The kernel that speed-ups are taken over")->type_name("IMPL");
  command.add_option("--out", options.out, "The folder to write to (the run's own)")->type_name("DIR");
  command.add_option("--problem", options.problems, "Report this as a failure too, even with no run there; may repeat")
      ->allow_extra_args(false)
      ->type_name("TEXT");
  require_filled(command, {"folder", "--baseline", "--history", "--search", "--versus", "--out"});
}

void add_trend_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("nights", arguments.folders, "Saved runs, or a folder of runs or of kept nights")
      ->required()
      ->type_name("DIR");
  command.add_option("--add", arguments.added, "First keep this run in the folder, as one small file")
      ->type_name("DIR");
  command.add_option("--baseline", arguments.report.baseline, "Accept what came before this run")->type_name("DIR");
  command.add_option("--build", arguments.search.build, "The build command, for the bisect commands")->type_name("CMD");
  require_filled(command, {"--add", "--baseline"});
}

using Command = int (*)(Arguments&);

std::map<const CLI::App*, Command> add_commands(CLI::App& app, Arguments& arguments) {
  RunOptions& options = arguments.options;
  std::map<const CLI::App*, Command> commands;
  const auto add = [&](const char* name, Command function, const char* help) -> CLI::App& {
    CLI::App* command = app.add_subcommand(name, help);
    commands[command] = function;
    return *command;
  };
  CLI::App& list = add("list", list_command, "Show the back ends, kernels, operators, input families and suites");
  add_impl_flag(list, options);
  add_list(list, "--op", "What a plain Python function computes", options.ops);

  CLI::App& run = add("run", run_command, "Judge kernels, and write accuracy.csv");
  add_sweep_flags(run, "quick", arguments);

  CLI::App& bench = add("bench", bench_command, "Judge kernels, then time them, and write speed.csv too");
  add_sweep_flags(bench, "speed", arguments);
  add_judge_flag(bench, options);
  add_tighten_flag(bench, options);
  for (CLI::App* command : {&run, &bench}) add_resume_flag(*command, arguments);

  add_search_flags(add("search", search_command, "Judge kernels on fresh cases, and write those that fail as a suite"),
                   arguments);

  CLI::App& replay = add("replay", replay_command, "Run one case and explain it");
  replay.add_option("case", options.suite, "Such as layer_norm/bf16/64x768/offset=100/seed=3")->required();
  add_kernel_flags(replay, options);
  add_strict_flag(replay, options);
  add_list(replay, "--op", "The file of the case's formula", options.ops);

  CLI::App& dump = add("dump", dump_command, "Write inputs as files, for hardware that normcheck cannot call");
  dump.add_option("suite", options.suite, "A stock suite, a TOML file or a case id")->required();
  add_filters(dump, options);
  add_declaration(dump, options);
  add_out_flag(dump, arguments);
  add_value(dump, "--format", "NAME", "safetensors, npz or raw (safetensors)", [&](const std::string& text) {
    const std::vector<std::string> names = {"safetensors", "npz", "raw"};
    if (!contains(names, text)) reject_name("format", text, names);
    arguments.format = text;
  });
  for (CLI::App* command : {&replay, &dump}) {
    command
        ->add_option("--from", options.from,
                     "The suite that has the case's saved inputs, or the run that has its formula")
        ->type_name("SUITE|DIR");
  }

  CLI::App& judge = add("judge", judge_command, "Judge saved tensors");
  judge
      .add_option("path", options.suite,
                  "A .safetensors, .npz or .json file, a folder of them or of .npy files, or a dump")
      ->required();
  add_filters(judge, options);
  add_declaration(judge, options);
  add_known_flag(judge, options);
  add_strict_flag(judge, options);
  add_out_flag(judge, arguments);
  judge.add_option("--names", arguments.names, "What the files call our tensors, as in x=input,y=output")
      ->type_name("LIST");

  add_report_flags(add("report", report_command, "Write a run as HTML, Markdown, CSV tables and JUnit XML"),
                   arguments.report);

  CLI::App& infer =
      add("infer", infer_command, "Find what a kernel really does, and the tightest contract that it meets");
  infer.add_option("suite", options.suite, "The suite that the contract is confirmed on (quick)");
  add_kernel_flags(infer, options);
  infer.get_option("--impl")->required();
  add_filters(infer, options);
  add_jobs_flag(infer, options);

  CLI::App& audit = add("audit", audit_command, "Measure the checker on the specimens, and write audit.csv");
  audit.add_option("suite", options.suite, "The suite to measure (quick, and jit for the specimens in PyTorch)");
  audit.preparse_callback([&](size_t) { options.suite.clear(); });
  audit.add_option("--impl", options.impls, "Only these specimens, as in specimens/faulty/n_minus_1")
      ->allow_extra_args(false)
      ->type_name("NAME");
  add_value(audit, "--seeds", "N", "Run the sound specimens alone, on the suite with N fresh seeds",
            [&](const std::string& text) { arguments.audit.seeds = parse_integer(text, 1, 1'000'000); });
  add_value(audit, "--alone", "N", "Also diagnose N failing cases of each fault alone, to test the advice",
            [&](const std::string& text) { arguments.audit.alone = parse_integer(text, 1, 1000); });
  add_out_flag(audit, arguments);
  add_jobs_flag(audit, options);
  CLI::App& compare = add("compare", compare_command, "Tell what got worse or better between two runs");
  compare.add_option("runs", arguments.folders, "The old run and the new, or one run of --impl old=... --impl new=...")
      ->required()
      ->expected(1, 2)
      ->type_name("DIR");
  compare.add_flag("--markdown", arguments.as_markdown, "Print tables for a pull request");

  add_trend_flags(add("trend", trend_command, "Find steps and drifts in error and time over many runs"), arguments);
  add_nightly_flags(
      add("nightly", nightly_command, "Judge, time, compare with a baseline and the history, and write the reports"),
      arguments);

  add_bisect_flags(add("bisect", bisect_command, "Find the commit that made a kernel worse"), arguments);

  CLI::App& merge = add("merge", merge_command, "Join the shards of a run, or make a checked copy of a whole one");
  merge.add_option("shards", arguments.folders, "Their folders")->required()->type_name("DIR");
  add_out_flag(merge, arguments);

  CLI::App& known = add("known", known_command, "Add the failures of a run to a file of known failures");
  known.add_option("run", arguments.folders, "Its folder")->required()->expected(1)->type_name("DIR");
  known.add_option("--out", arguments.known_file, "The file (known.toml)")->type_name("FILE");
  return commands;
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
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string flag = words[i].substr(0, words[i].find('='));
    if (flag.size() <= 2 || flag[0] != '-' || std::isdigit(flag[1]) != 0) continue;
    if (!contains(names, flag)) at(words[0], [&] { reject_name("flag", flag, names); });
    if (flag != words[i] || app.get_subcommand(words[0])->get_option(flag)->get_expected_min() == 0) continue;
    const bool takes_flag = flag == "--sbatch";
    if (i + 1 == words.size() || (contains(names, words[i + 1]) && !takes_flag)) reject("{} needs a value", flag);
    i += takes_flag ? 1 : 0;
  }
}

// A run that is refused, even for its flags, must not leave the last one's files to be taken for its own.
void mark_refusal(const std::vector<std::string>& words) {
  const bool asks_for_help = contains(words, "--help") || contains(words, "-h");
  if (words.empty() || asks_for_help || !contains(std::array{"run", "bench", "search", "judge", "merge"}, words[0]))
    return;
  std::string out = Arguments().out;
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "--out") out = words[i];
    if (words[i].starts_with("--out=")) out = words[i].substr(std::strlen("--out="));
  }
  // A merge may read the folder that it writes.
  for (size_t i = 1; i < words.size() && words[0] == "merge"; ++i) {
    std::error_code is_missing;
    if (words[i - 1] != "--out" && std::filesystem::equivalent(words[i], out, is_missing)) return;
  }
  RunFolder::mark_unfinished(out);
}

int parse_and_run(int argc, char** argv) {
  Arguments arguments;
  arguments.nightly.words = {argv + 1, argv + argc};
  CLI::App app("Tells whether a numerical kernel is right, why it is not, and how fast it is.", "normcheck");
  app.set_version_flag("--version", NORMCHECK_VERSION);
  app.require_subcommand(0, 1);
  const std::map<const CLI::App*, Command> commands = add_commands(app, arguments);
  check_spelling(app, {argv + 1, argv + argc});
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    reject("{}; see --help", error.what());
  }
  if (!app.got_subcommand("nightly")) read_formulas(arguments.options);  // which builds first
  if (!app.get_subcommands().empty()) return commands.at(app.get_subcommands().front())(arguments);
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

}  // namespace

int dispatch(int argc, char** argv) try { return parse_and_run(argc, argv); } catch (const InputError&) {
  mark_refusal({argv + 1, argv + argc});
  throw;
}

}  // namespace normcheck
