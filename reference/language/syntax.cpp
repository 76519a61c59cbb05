#include "reference/language/syntax.h"

#include <boost/spirit/home/x3.hpp>

#include "support/input_error.h"
#include "support/text.h"

// An error names what was due, and not the action that goes with it.
template <class Subject, class Action>
struct boost::spirit::x3::get_info<boost::spirit::x3::action<Subject, Action>> {
  using result_type = std::string;
  std::string operator()(const action<Subject, Action>& parser) const { return what(parser.subject); }
};

namespace normcheck::formula {
namespace grammar {

namespace x3 = boost::spirit::x3;
using Kind = Instruction::Kind;
using Place = const char*;

// The grammar never goes back over what it has read, so its actions write the program as they go.
class Writer {
 public:
  Writer(std::string_view text, Origin origin) : origin_(std::move(origin)), start_(text.data()) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\n') line_starts_.push_back(start_ + i + 1);
    }
  }

  [[nodiscard]] Instruction instruction(Kind kind, std::string text, Place place) const {
    const auto next = std::ranges::upper_bound(line_starts_, place);
    const auto line = static_cast<int>(next - line_starts_.begin());
    const auto column = static_cast<int>(line == 0 ? origin_.column + (place - start_) : 1 + (place - next[-1]));
    return {.kind = kind, .text = std::move(text), .line = origin_.line + line, .column = column};
  }

  [[noreturn]] void fail(Place place, std::string_view cause) const {
    const Instruction there = instruction(Kind::name, "", place);
    reject("{}{}:{}: {}", origin_.file.empty() ? "" : origin_.file + ":", there.line, there.column, cause);
  }

  // An instruction waits until its operands have been written.
  void open(Instruction instruction, Place place) {
    if (waiting_.size() > kDeepestNesting) fail(place, fmt::format("it nests more than {} deep", kDeepestNesting));
    waiting_.push_back(std::move(instruction));
  }
  void count() { ++waiting_.back().count; }
  void close() {
    if (!waiting_.back().text.empty() || waiting_.back().kind == Kind::list)
      program.push_back(std::move(waiting_.back()));
    waiting_.pop_back();
  }

  // What is written between these two moves into the assignment before it.
  void open_condition() { condition_start_ = std::ssize(program); }
  void close_condition() {
    program[condition_start_ - 1].condition.assign(program.begin() + condition_start_, program.end());
    program.erase(program.begin() + condition_start_, program.end());
  }

  Program program;

 private:
  Origin origin_;
  Place start_;
  std::vector<Place> line_starts_;
  std::vector<Instruction> waiting_;
  ptrdiff_t condition_start_ = 0;
};

template <class Context>
Writer& writer_of(const Context& context) {
  return x3::get<Writer>(context);
}

template <class Context>
Instruction read(const Context& context, Kind kind) {
  const auto& range = x3::_attr(context);
  return writer_of(context).instruction(kind, {range.begin(), range.end()}, range.begin());
}

auto opens(Kind kind, size_t count = 0, const char* text = nullptr) {
  return [=](const auto& context) {
    Instruction instruction = read(context, kind);
    instruction.count = count;
    if (text != nullptr) instruction.text = text;
    writer_of(context).open(std::move(instruction), x3::_attr(context).begin());
  };
}

const auto closes = [](const auto& context) { writer_of(context).close(); };
const auto counts = [](const auto& context) { writer_of(context).count(); };
const auto opens_condition = [](const auto& context) { writer_of(context).open_condition(); };
const auto closes_condition = [](const auto& context) { writer_of(context).close_condition(); };
const auto names = [](const auto& context) { writer_of(context).program.push_back(read(context, Kind::name)); };
const auto numbers = [](const auto& context) {
  Instruction number = read(context, Kind::real);
  if (number.text.find_first_of(".eE") == std::string::npos) number.kind = Kind::integer;
  try {
    number.number = parse_number(number.text);
  } catch (const InputError& error) {
    writer_of(context).fail(x3::_attr(context).begin(), error.what());
  }
  writer_of(context).program.push_back(std::move(number));
};

using x3::char_, x3::lit, x3::raw;

const auto blank = char_(" \t\r\n") | ('#' >> *(char_ - '\n'));
const auto word = x3::lexeme[char_("a-zA-Z_") >> *char_("a-zA-Z0-9_")];
const auto digits = +char_("0-9");
const auto number =
    x3::lexeme[((digits >> -('.' >> -digits)) | ('.' >> digits)) >> -(char_("eE") >> -char_("+-") >> digits)];
const auto equals = x3::lexeme['=' >> !lit('=')];

const x3::rule<class Expression> expression = "a value";
const x3::rule<class Unary> unary = "a value";

template <class Operand, class Operator>
auto chain(const Operand& operand, const Operator& sign) {
  return operand >> *(raw[sign][opens(Kind::call, 2)] > operand[closes]);
}

const x3::rule<class Items> items = "a value";
const x3::rule<class Product> term = "a value";
const x3::rule<class Sum> sum = "a value";
const x3::rule<class Comparison> comparison = "a value";
const x3::rule<class Conjunction> conjunction = "a value";

// NOLINTBEGIN(bugprone-chained-comparison): in Spirit, a > b says that b must follow
const auto item = (&(word >> equals) >> raw[word][opens(Kind::keyword)] >> equals > expression[closes]) | expression;
const auto items_def = -(item[counts] % ',' >> -lit(','));
const auto call = &(word >> '(') >> raw[word][opens(Kind::call)] >> '(' > items > lit(')')[closes];
const auto list = raw['['][opens(Kind::list, 0, "")] > items > lit(']')[closes];
const auto group = raw['('][opens(Kind::call, 0, "")] > expression > lit(')')[closes];
const auto atom = raw[number][numbers] | call | raw[word][names] | list | group;
const auto unary_def = (raw['-'][opens(Kind::call, 1, "neg")] > unary[closes]) |
                       (raw['~'][opens(Kind::call, 1)] > unary[closes]) |
                       (atom >> -(raw["**"][opens(Kind::call, 2)] > unary[closes]));
const auto term_def = chain(unary, lit("//") | char_("*/%@"));
const auto sum_def = chain(term, char_("-+"));
const auto comparison_def = sum >>
                            -(raw[lit("<=") | ">=" | "==" | "!=" | '<' | '>'][opens(Kind::call, 2)] > sum[closes]);
const auto conjunction_def = chain(comparison, lit('&'));
const auto expression_def = chain(conjunction, lit('|'));
BOOST_SPIRIT_DEFINE(expression, unary, items, term, sum, comparison, conjunction)

const auto condition = x3::lexeme["if" >> !char_("a-zA-Z0-9_")][opens_condition] > expression[closes_condition];
const auto statements = +((raw[word][opens(Kind::assign)] > '=' > expression[closes]) >> -condition);
// NOLINTEND(bugprone-chained-comparison)

Program parse(std::string_view text, const Origin& origin, bool is_expression) {
  Writer writer(text, origin);
  Place place = text.data();
  const Place end = place + text.size();
  const auto skip = [&](Place from) {
    x3::parse(from, end, *blank);
    return from;
  };
  try {
    const auto run = [&](const auto& parser) {
      return x3::phrase_parse(place, end, x3::with<Writer>(writer)[x3::omit[parser]], blank);
    };
    if (!(is_expression ? run(expression) : run(statements)) || place != end)
      writer.fail(skip(place), is_expression ? "an operator or a value is due here"
                                             : "an operator, or a line such as y = ..., is due here");
  } catch (const x3::expectation_failure<Place>& failure) {
    writer.fail(skip(failure.where()), failure.which() + " is due here");
  }
  return std::move(writer.program);
}

}  // namespace grammar

Program parse_statements(std::string_view text, const Origin& origin) { return grammar::parse(text, origin, false); }
Program parse_expression(std::string_view text, const Origin& origin) { return grammar::parse(text, origin, true); }

bool is_name(std::string_view text) {
  const char* place = text.data();
  return grammar::x3::parse(place, text.data() + text.size(), grammar::word) && place == text.data() + text.size();
}

}  // namespace normcheck::formula
