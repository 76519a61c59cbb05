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

// Appends the value, unless the list has it.
template <class T, class Value>
void add_once(std::vector<T>& list, const Value& value) {
  if (!contains(list, value)) list.emplace_back(value);
}

}  // namespace normcheck
