#include "kernels/expr/parser.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/base/error.h"
#include "kernels/expr/functions.h"

namespace troupe::expr {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// Any letter beyond ASCII may be in a name.
bool is_in_name(char letter) {
  const auto code = static_cast<unsigned char>(letter);
  return code >= 0x80 || std::isalnum(code) != 0 || letter == '_' || letter == '.';
}

/// Recursive descent, with a function for each level of precedence.
class Parser {
 public:
  Parser(std::string_view text, Trace& trace, const std::function<Expr(const std::string&)>& named)
      : text_(text), trace_(trace), named_(named) {}

  Expr whole() {
    const Expr result = sum();
    if (!rest().empty()) expected("an operator");
    return result;
  }

 private:
  static constexpr int kDeepest = 100;
  static constexpr double kHighestPower = 16;

  // NOLINTBEGIN(misc-no-recursion): `signed_power` bounds the depth.
  Expr sum() {
    for (Expr result = product();;) {
      if (take("+")) {
        result = result + product();
      } else if (take("-")) {
        result = result - product();
      } else {
        return result;
      }
    }
  }

  Expr product() {
    for (Expr result = signed_power();;) {
      if (take("*")) {
        result = result * signed_power();
      } else if (take("/")) {
        result = result / signed_power();
      } else {
        return result;
      }
    }
  }

  Expr signed_power() {
    if (++depth_ > kDeepest) throw InputError("a formula may be nested {} deep", kDeepest);
    const Expr result = take("-") ? -signed_power() : power();
    --depth_;
    return result;
  }

  Expr power() {
    const Expr base = atom();
    if (!take("^") && !take("**")) return base;
    const std::size_t start = at_;
    const double exponent = starts_number() ? number() : 0;
    if (exponent < 1 || exponent > kHighestPower || exponent != std::floor(exponent)) {
      at_ = start;
      expected(fmt::format("a whole power from 1 to {}", kHighestPower));
    }
    Expr result = base;
    for (int factors = 1; factors < exponent; ++factors) result = result * base;
    return result;
  }

  Expr atom() {
    if (take("(")) {
      const Expr inner = sum();
      if (!take(")")) expected("')'");
      return inner;
    }
    if (starts_number()) return trace_.constant(number());
    const std::string_view ahead = rest();
    const std::string name(ahead.begin(), std::ranges::find_if_not(ahead, is_in_name));
    if (name.empty()) expected("a number, a name or '('");
    at_ += name.size();
    if (!take("(")) return named_(name);
    Exprs arguments{sum()};
    while (take(",")) arguments.push_back(sum());
    if (!take(")")) expected("',' or ')'");
    return call(name, arguments);
  }
  // NOLINTEND(misc-no-recursion)

  bool starts_number() { return !rest().empty() && (is_digit(text_[at_]) || text_[at_] == '.'); }

  double number() {
    double value = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error != std::errc()) expected("a number");
    at_ = end - text_.data();
    return value;
  }

  /// From the next letter that is not a space.
  std::string_view rest() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return text_.substr(at_);
  }

  bool take(std::string_view sign) {
    if (!rest().starts_with(sign)) return false;
    at_ += sign.size();
    return true;
  }

  [[noreturn]] void expected(std::string_view what) {
    if (rest().empty()) throw InputError("the formula '{}' needs {} at its end", text_, what);
    throw InputError("the formula '{}' needs {} where it has '{}'", text_, what, rest());
  }

  std::string_view text_;
  Trace& trace_;
  const std::function<Expr(const std::string&)>& named_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Expr parse_formula(std::string_view text, Trace& trace,
                   const std::function<Expr(const std::string& name)>& named) {
  if (text.size() > kLongestFormula) {
    throw InputError("a formula may have {} characters, and this has {}", kLongestFormula,
                     text.size());
  }
  return Parser(text, trace, named).whole();
}

}  // namespace troupe::expr
