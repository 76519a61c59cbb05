#pragma once

#include <array>
#include <cstddef>

namespace normcheck {

// A real with 168 significant bits. It wraps Boost.Multiprecision, so that only one file has to compile that.
class Exact {
 public:
  Exact(double value = 0);  // NOLINT(google-explicit-constructor): formulas mix it with literals
  Exact(const Exact& other);
  Exact& operator=(const Exact& other);
  ~Exact();

  explicit operator double() const;

  Exact& operator+=(const Exact& other);
  Exact& operator-=(const Exact& other);
  Exact& operator*=(const Exact& other);
  Exact& operator/=(const Exact& other);

  friend Exact operator+(Exact a, const Exact& b) { return a += b; }
  friend Exact operator-(Exact a, const Exact& b) { return a -= b; }
  friend Exact operator*(Exact a, const Exact& b) { return a *= b; }
  friend Exact operator/(Exact a, const Exact& b) { return a /= b; }
  friend Exact operator-(const Exact& a) { return a * -1; }
  friend bool operator<(const Exact& a, const Exact& b);
  friend bool operator==(const Exact& a, const Exact& b);
  friend Exact sqrt(const Exact& a);
  friend Exact exp(const Exact& a);
  friend Exact log(const Exact& a);
  friend Exact sin(const Exact& a);
  friend Exact cos(const Exact& a);
  friend Exact atan(const Exact& a);
  friend Exact erf(const Exact& a);

 private:
  struct Number;
  Number& number();
  [[nodiscard]] const Number& number() const;

  alignas(16) std::array<std::byte, 80> storage_;
};

}  // namespace normcheck
