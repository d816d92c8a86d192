// Sums and maxima over a row. Call these inside a vectorised loop.
#pragma once

#include <array>
#include <cmath>

namespace nmt::cpu {

// Combines term(0) to term(count - 1). It keeps as many partial results as the widest vector has
// 16-bit values; GCC's `omp simd` would keep only as many as the narrowest has bytes.
float reduce(int count, float identity, const auto& term, const auto& combine) {
  constexpr int kWays = 32;
  std::array<float, kWays> ways;
  ways.fill(identity);
  const auto take = [&](int first, int size) {
    for (int i = 0; i < size; ++i) ways[i] = combine(ways[i], term(first + i));
  };
  const int rest = count % kWays;
  for (int first = 0; first < count - rest; first += kWays) take(first, kWays);
  take(count - rest, rest);
#pragma GCC unroll 5
  for (int half = kWays / 2; half > 0; half /= 2) {
#pragma omp simd
    for (int i = 0; i < half; ++i) ways[i] = combine(ways[i], ways[i + half]);
  }
  return ways[0];
}

float sum_of(int count, const auto& term) {
  return reduce(count, 0, term, [](float a, float b) { return a + b; });
}

float maximum_of(int count, const auto& term) {
  return reduce(count, -INFINITY, term, [](float a, float b) { return a > b ? a : b; });
}

}  // namespace nmt::cpu
