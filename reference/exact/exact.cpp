#include "reference/exact/exact.h"

#include <boost/math/special_functions/erf.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <new>

namespace normcheck {

struct Exact::Number {
  boost::multiprecision::cpp_bin_float_50 value;
};

Exact::Number& Exact::number() { return *std::launder(reinterpret_cast<Number*>(storage_.data())); }
const Exact::Number& Exact::number() const { return *std::launder(reinterpret_cast<const Number*>(storage_.data())); }

Exact::Exact(double value) {
  static_assert(sizeof(Number) <= sizeof storage_ && alignof(Number) <= alignof(Exact));
  new (storage_.data()) Number{value};
}

Exact::Exact(const Exact& other) { new (storage_.data()) Number(other.number()); }

Exact& Exact::operator=(const Exact& other) {
  if (this != &other) number() = other.number();
  return *this;
}

Exact::~Exact() { number().~Number(); }

Exact::operator double() const { return number().value.convert_to<double>(); }

Exact& Exact::operator+=(const Exact& other) {
  number().value += other.number().value;
  return *this;
}

Exact& Exact::operator-=(const Exact& other) {
  number().value -= other.number().value;
  return *this;
}

Exact& Exact::operator*=(const Exact& other) {
  number().value *= other.number().value;
  return *this;
}

Exact& Exact::operator/=(const Exact& other) {
  number().value /= other.number().value;
  return *this;
}

bool operator<(const Exact& a, const Exact& b) { return a.number().value < b.number().value; }
bool operator==(const Exact& a, const Exact& b) { return a.number().value == b.number().value; }

Exact sqrt(const Exact& a) {
  Exact root;
  root.number().value = sqrt(a.number().value);
  return root;
}

Exact exp(const Exact& a) {
  // Far below any double. Boost's range reduction goes wrong on arguments near the largest floats.
  if (a < -1e6) return 0;
  Exact power;
  power.number().value = exp(a.number().value);
  return power;
}

Exact log(const Exact& a) {
  Exact logarithm;
  logarithm.number().value = log(a.number().value);
  return logarithm;
}

Exact sin(const Exact& a) {
  Exact sine;
  sine.number().value = sin(a.number().value);
  return sine;
}

Exact cos(const Exact& a) {
  Exact cosine;
  cosine.number().value = cos(a.number().value);
  return cosine;
}

Exact atan(const Exact& a) {
  Exact angle;
  angle.number().value = atan(a.number().value);
  return angle;
}

Exact erf(const Exact& a) {
  Exact result;
  result.number().value = boost::math::erf(a.number().value);
  return result;
}

}  // namespace normcheck
