#pragma once

#include "reference/bounds/planes.h"
#include "reference/execute/box.h"

namespace normcheck::formula {

// The planes of a box of a node. A broadcast is a stride of 0.
struct Block {
  [[nodiscard]] Block part(const Box& inner) const;
  [[nodiscard]] bool is_dense() const;
  // The same without its errors.
  [[nodiscard]] Block values() const;

  std::shared_ptr<void> memory;
  Run run;  // from the box's first element on
  Box box;
  Extents strides;
};

// Planes that `from` lacks become 0, and those that `to` lacks are left out. The boxes have one size.
void copy(const Block& from, const Block& to);
void clear(const Block& block, int first_plane = 0);

// Dense blocks whose memory is used again as soon as nothing refers to it.
class Buffers {
 public:
  Block fresh(const Box& box, int planes);
  // The block itself, if it is dense.
  Block dense(const Block& block);
  // It is one of these, and nothing else refers to it, so it may be written.
  [[nodiscard]] bool is_only_user(const Block& block) const;

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    int64_t capacity;
  };

  std::vector<Buffer> buffers_;
};

// Memory of its own, of which the system gives only the pages that are written.
Block allocate_block(const Box& box, int planes);

}  // namespace normcheck::formula
