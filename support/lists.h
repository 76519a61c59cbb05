#pragma once

#include <algorithm>
#include <vector>

namespace normcheck {

template <class List, class Value>
bool contains(const List& list, const Value& value) {
  return std::find(std::begin(list), std::end(list), value) != std::end(list);
}

template <class T>
std::vector<T> operator+(std::vector<T> list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

// Keeps those that are wanted, unless none is.
template <class T, class IsWanted>
void prefer(std::vector<T>& list, IsWanted is_wanted) {
  if (std::ranges::any_of(list, is_wanted)) std::erase_if(list, [&](const T& one) { return !is_wanted(one); });
}

// Appends the value, unless the list has it.
template <class T, class Value>
void add_once(std::vector<T>& list, const Value& value) {
  if (!contains(list, value)) list.emplace_back(value);
}

}  // namespace normcheck
