#include "reference/bounds/rescales.h"

#include <vector>

#include "reference/formats/grid.h"

namespace normcheck {

Array rescales(const Array& x) {
  Array worst = Array::Zero(x.size());
  Array before(x.size());
  for (const Eigen::Index lanes : {1, 2, 8, 32}) {
    std::vector<double> maximum(lanes, -kInfinity);
    std::vector<double> rises(lanes);
    for (Eigen::Index i = 0; i < x.size(); ++i) {
      const Eigen::Index lane = i & (lanes - 1);
      if (x[i] > maximum[lane]) {
        maximum[lane] = x[i];
        ++rises[lane];
      }
      before[i] = rises[lane];
    }
    for (Eigen::Index i = 0; i < x.size(); ++i) worst[i] = std::max(worst[i], rises[i & (lanes - 1)] - before[i]);
  }
  return worst;
}

}  // namespace normcheck
