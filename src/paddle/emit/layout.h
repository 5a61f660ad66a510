// Moving the elements of values. Vectors of sizes are followed element by element, which is what
// folds a chain from a shape to a Reshape.
#pragma once

#include <functional>

#include "paddle/emit/maths.h"

namespace graft::paddle {

using Sizes = std::vector<Operand>;

/// The size of an axis, as a vector of one int64.
inline SymbolicValue dim(const SymbolicValue& symbol, int64_t axis) {
  return symbol.emitter().size(symbol, axis);
}
/// The sizes of the axes from `first` up to `end`.
SymbolicValue dims(const SymbolicValue& symbol, int64_t first, int64_t end);
SymbolicValue shapeOf(const SymbolicValue& symbol);
/// The product of a vector's elements, as a vector of one.
SymbolicValue product(const SymbolicValue& sizes);
/// Numbers and vectors, as one vector of int64.
SymbolicValue join(Emitter& emitter, const Sizes& sizes);
/// The length of a vector. Throws if it is open.
int64_t lengthOf(const SymbolicValue& vector);

SymbolicValue asVector(const SymbolicValue& symbol);
/// A value of one element, with no axes.
SymbolicValue asScalar(const SymbolicValue& symbol);
/// A size of 0 is that size, and -1 is the rest.
SymbolicValue reshape(const SymbolicValue& symbol, const SymbolicValue& shape);
SymbolicValue reshape(const SymbolicValue& symbol, const Sizes& sizes);
/// The same, but a size of 0 copies the value's own.
SymbolicValue reshapeCopying(const SymbolicValue& symbol, const SymbolicValue& shape);
/// A vector laid along one axis of a tensor of this rank, to broadcast.
SymbolicValue alongAxis(const SymbolicValue& vector, int64_t axis, int64_t rank);
SymbolicValue unsqueeze(const SymbolicValue& symbol, const Ints& axes);
SymbolicValue squeeze(const SymbolicValue& symbol, const Ints& axes);
SymbolicValue transpose(const SymbolicValue& symbol, const Ints& order);
/// The axis `from` becomes the axis `to`, and the others keep their order.
SymbolicValue moveAxis(const SymbolicValue& symbol, int64_t from, int64_t to);
SymbolicValue expand(const SymbolicValue& symbol, const SymbolicValue& shape);

SymbolicValue concat(const SymbolicValues& parts, int64_t axis);
SymbolicValue stack(const SymbolicValues& parts, int64_t axis);
/// `steps` may be omitted.
SymbolicValue slice(const SymbolicValue& symbol, const Ints& axes, const SymbolicValue& starts,
                    const SymbolicValue& ends, const SymbolicValue& steps = {});
SymbolicValue slice(const SymbolicValue& symbol, int64_t axis, const Operand& begin,
                    const Operand& end);
SymbolicValue gather(const SymbolicValue& symbol, const SymbolicValue& indices, int64_t axis = 0);
/// One place along an axis, without that axis.
SymbolicValue pick(const SymbolicValue& symbol, int64_t axis, int64_t index);
/// Element `index` of a vector, as a vector of one.
SymbolicValue element(const SymbolicValue& vector, int64_t index);
/// 0, 1, ... as int64.
SymbolicValue iota(const SymbolicValue& count);
/// `pads` has the beginnings of all axes, then their ends.
SymbolicValue pad(const SymbolicValue& symbol, const SymbolicValue& pads,
                  const SymbolicValue& value);

/// Runs `compute` on the value with its channels, which `format` may put last, as the second axis.
SymbolicValue channelsFirst(const SymbolicValue& symbol, const std::string& format,
                            const std::function<SymbolicValue(const SymbolicValue&)>& compute);
bool isChannelsLast(const std::string& format);

/// A tensor seen as [outer, length, inner], for an axis that is known only at run time.
class AroundAxis {
 public:
  AroundAxis(const SymbolicValue& symbol, const SymbolicValue& axis);

  /// Of this tensor, or of one that differs in the length of that axis.
  SymbolicValue flatten(const SymbolicValue& symbol) const;
  /// The opposite, with these sizes in the place of that axis.
  SymbolicValue restore(const SymbolicValue& flat, const SymbolicValue& middle) const;

 private:
  SymbolicValue axis_;
  SymbolicValue before_;
  SymbolicValue after_;
};

}  // namespace graft::paddle
