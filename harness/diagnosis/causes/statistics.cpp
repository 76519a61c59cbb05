// Faults in a norm's mean and variance.
#include "harness/diagnosis/causes/likeness.h"

namespace normcheck {
namespace {

// What stands under the root, with v for the variance.
Mutations under_the_root(std::initializer_list<std::string> radicands) {
  Mutations mutations;
  for (const std::string& radicand : radicands) {
    const std::vector<Rule> rules = {{kRadicand, "v = mean(h * h, axis) \n y = " + radicand}};
    mutations = mutations + Mutations{with_values(rules)} + only_if(is_backward, Mutations{with_rules(rules)});
  }
  return mutations;
}

// Of some of the terms, divided by some count.
std::vector<Rule> summing(const std::function<std::string(std::string_view)>& taken_of, const std::string& count) {
  return {{kRadicand, fmt::format("sum({}, axis) / ({}) + eps", taken_of("h * h"), count)},
          {kCentre, fmt::format("sum({}, axis) / ({})", taken_of("x"), count)}};
}

Mutations dropping_tails() {
  Mutations mutations;
  for (const ShortCount& count : short_counts()) {
    const std::vector<Rule> both = summing(std::bind_front(&ShortCount::taken_of, count), "n");
    const auto is_centred = [](const Problem& problem, auto) { return problem.op().has_form(problem, kCentre); };
    const Rule of_exponentials = {"sum(exp(a))", fmt::format("sum({}, axis)", count.taken_of("exp(a)"))};
    mutations = mutations + only_if(count.loses_some_of(&Problem::cols),
                                    Mutations{with_values(both), with_rules({of_exponentials})} +
                                        only_if(is_centred, Mutations{with_values({both.front()})}));
  }
  return mutations;
}

// For each width that rows are commonly padded to.
Mutations with_padding(std::vector<Rule> (*rules)(const std::string& padded)) {
  Mutations mutations = {with_values(rules("2 ** ceil(log(n - 0.25) / log(2))"))};
  for (int block = 2; block <= 4096; block *= 2)
    mutations.push_back(with_values(rules(fmt::format("ceil(n / {0}) * {0}", block))));
  return mutations;
}

std::vector<Rule> counting_padding(const std::string& padded) {
  return summing([](std::string_view terms) { return std::string(terms); }, padded);
}

std::vector<Rule> squaring_padding(const std::string& padded) {
  return {{kCentredRadicand, fmt::format("it + ({} - n) / n * m * m", padded)}};
}

// Each stretch of the last dimension is normalized by itself; what is saved is that of the first.
Mutation along_last_axis(const ErrorPattern& pattern) {
  const std::string width = std::to_string(pattern.problem.shape().back());
  const auto normalized = [&](const char* centre) {
    return fmt::format("t = reshape(x, [-1, {}]) \n t = t - {} \n y = t * rsqrt(mean(t * t) + eps)", width, centre);
  };
  const auto first = [&](std::string_view terms) { return fmt::format("where(arange(n) < {}, {}, 0)", width, terms); };
  return with_rules(std::vector<Rule>{{"(x - m) * rsqrt(mean(h * h) + eps)", normalized("mean(t)")},
                                      {"x * rsqrt(mean(x * x) + eps)", normalized("0")}} +
                    summing(first, width));
}

Mutations narrowing_statistics() {
  enum : uint8_t { kMean = 1, kVariance = 2, kRstd = 4, kAboutRoundedMean = 8 };
  Mutations mutations;
  for (const int parts : {1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 15}) {
    mutations = mutations + in_16_bits([=](const Format& type) {
                  const std::string narrow = fmt::format("rounded(it, {})", type.name);
                  std::vector<Rule> rules;
                  if ((parts & (kMean | kAboutRoundedMean)) == kMean)
                    rules.push_back({kCentredRadicand, "d = x - sum(x, axis) / n \n y = mean(d * d, axis) + eps"});
                  if ((parts & kVariance) != 0) rules.push_back({"at(mean(h * h)) + eps", narrow});
                  if ((parts & kMean) != 0) rules.push_back({kCentre, narrow});
                  if ((parts & kRstd) != 0) rules.push_back({"rsqrt(a)", narrow});
                  return with_values(rules);
                });
  }
  return mutations;
}

Mutation squaring_in(const Format& type) {
  return with_values({{kRadicand, fmt::format("mean(f32(rounded(h * h, {})), axis) + eps", type.name)}});
}

Mutation summing_in(const Format& type) {
  return {.imitation = formula::Mutation{.kind = formula::Mutation::Kind::narrow_rows, .order = {&type}},
          .only_imitates = true};
}

Mutation in_one_pass() {
  Mutation mutation = with_values({{kCentredRadicand, "it + doubt(mean(x * x, axis) - m * m)"}});
  mutation.may_leave_no_bound = true;
  return mutation;
}

bool has_norm(const Problem& problem, std::string_view output) {
  return output != "dbeta" && output != "dbias" && problem.op().has_form(problem, kRadicand);
}

Causes loose_ones() {
  return {
      {"one_pass_variance",
       "the variance is taken as E[x²] - mean², which cancels once the mean exceeds the spread",
       {in_one_pass()},
       true,
       {},
       Proof::of_rstd},
      {"narrow_xhat",
       "xhat, or its product with gamma, is stored in 16 bits on the way",
       {with_habit("xhat_rounded", "xhat_rounded=true"),
        with_habit("product_rounded", "xhat_rounded=true,product_rounded=true")},
       true},
      {"unrefined_rsqrt",
       "rstd alone is off, in its 11th bit at most, as from an rsqrt with no Newton step",
       {{.lines = with_values({{"rsqrt(a)", "it + slack(it / 2048)"}}).lines, .least_cols = 6}},
       true,
       {},
       Proof::scatter_of_rstd},
      {"narrow_row_sums", "the sums along a row are kept in 16 bits", in_16_bits(summing_in), true},
      {"narrow_steps",
       "the errors are those of taking every step in 16 bits; compute in f32, and round once",
       {{.contract = "eager", .conditions = {has_no_products}}},
       true,
       {},
       Proof::scatter},
  };
}

}  // namespace

Causes statistics_causes() {
  const Rule in_int32 = {
      "mean(((c - z) * s - m) * h) + eps",
      "q = f32(i32(sum(i64(c) * i64(c), axis))) \n y = maximum(q / n - (m / s + z) ** 2, 0) * s * s + eps"};
  const Causes exact = {
      {"n_minus_1", "the variance is divided by n - 1, not by n",
       under_the_root({"v * (n / maximum(n - 1, 1)) + eps", "v * n / (n - 1) + eps"})},
      {"eps_outside_root", "eps is added to the root of the variance, not under it",
       under_the_root({"(sqrt(v) + eps) ** 2"})},
      {"unbiased_std_plus_eps",
       "it divides by std + eps, with n - 1 in std: eps belongs under the root, and n in the variance",
       under_the_root({"(sqrt(v * n / (n - 1)) + eps) ** 2"})},
      {"eps_as_floor", "eps is a floor for the variance or for its root, and is not added",
       under_the_root({"maximum(v, eps)", "maximum(v, eps * eps)"})},
      {"sum_for_mean", "the squares are summed, but not divided by n", under_the_root({"v * n + eps"})},
      {"variance_for_rstd", "the variance or its root stands where rstd should",
       under_the_root({"1 / (v * v)", "1 / it", "it * it"})},
      {"wrong_centring",
       "the mean is taken off where it should not be, or left in where it should",
       {with_rules({{kCentre, "0"}}), with_rules({{"mean(at(h) * h) + eps", "h - mean(h, axis)"}}),
        with_values({{kCentredRadicand, "mean(x * x, axis) + eps"}})}},
      {"wrong_axis",
       "only the last dimension is normalized",
       {{.fit = along_last_axis, .conditions = {[](const Problem& problem, auto) { return problem.sets(kRowDims); }}}}},
      {"padding_counted", "the sums are divided by the padded width", with_padding(counting_padding)},
      {"padding_in_variance", "the zeros that pad a row count in the variance, as (0 - mean)²",
       with_padding(squaring_padding)},
      {"int32_overflow", "the squares of the codes are summed in 32 bits, which overflow", {with_values({in_int32})}},
      {"narrow_statistics",
       "the mean, the variance or rstd is kept in 16 bits",
       narrowing_statistics(),
       false,
       {},
       Proof::no_gain},
      {"narrow_squares",
       "the squares are taken in 16 bits; in f16 they overflow for values above 256",
       in_16_bits(squaring_in),
       false,
       {},
       Proof::no_gain},
  };
  Causes table = only_if(has_norm, exact + loose_ones());
  table.insert(std::ranges::find(table, "padding_counted", &Cause::name),
               {"dropped_tail", "the end of a row is left out of its sums", dropping_tails()});
  return table;
}

}  // namespace normcheck
