// What the values of a program hold, while it is translated. An in-place op gives its result a new
// id, but the storage of an operand: whoever reads either id afterwards sees the new contents.
#pragma once

#include <unordered_map>

#include "paddle/emit/symbolic_value.h"

namespace graft::paddle {

class Storage {
 public:
  explicit Storage(const Program& program);

  /// Omitted if nothing has been stored.
  SymbolicValue read(int64_t id) const;
  void store(const Op& op, size_t result, const SymbolicValue& symbol);

  /// The storage that holds something, and that the op changes, or the ops in its blocks do. Each
  /// is named by the id of its first value.
  Ints writtenBy(const Op& op) const;
  /// The first op that changes the storage of this value; null if none does.
  const Op* writerOf(int64_t id) const;
  /// By such an id, or that of a block's argument.
  SymbolicValue& operator[](int64_t first) { return contents_[first]; }

 private:
  /// A value that has a shape of its own, and the contents that it was made from.
  struct View {
    SymbolicValue shaped;
    SymbolicValue contents;
  };

  int64_t firstOf(int64_t id) const;

  std::unordered_map<int64_t, int64_t> first_;
  std::unordered_map<int64_t, const Op*> writers_;
  std::unordered_map<int64_t, SymbolicValue> contents_;
  std::unordered_map<int64_t, View> views_;
};

}  // namespace graft::paddle
