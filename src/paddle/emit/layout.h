// Moving the elements of terms. Vectors of sizes are followed element by element, which is what
// folds a chain from a shape to a Reshape.
#pragma once

#include <functional>

#include "paddle/emit/maths.h"

namespace graft::paddle {

using Sizes = std::vector<Operand>;

/// The size of an axis, as a vector of one int64.
inline Term dim(const Term& term, int64_t axis) { return term.emitter().size(term, axis); }
/// The sizes of the axes from `first` up to `end`.
Term dims(const Term& term, int64_t first, int64_t end);
Term shapeOf(const Term& term);
/// The product of a vector's elements, as a vector of one.
Term product(const Term& sizes);
/// Numbers and vectors, as one vector of int64.
Term join(Emitter& emitter, const Sizes& sizes);
/// The length of a vector. Throws if it is open.
int64_t lengthOf(const Term& vector);

Term asVector(const Term& term);
/// A term of one element, with no axes.
Term asScalar(const Term& term);
/// A size of 0 is that size, and -1 is the rest.
Term reshape(const Term& term, const Term& shape);
Term reshape(const Term& term, const Sizes& sizes);
/// The same, but a size of 0 copies the term's own.
Term reshapeCopying(const Term& term, const Term& shape);
/// A vector laid along one axis of a tensor of this rank, to broadcast.
Term alongAxis(const Term& vector, int64_t axis, int64_t rank);
Term unsqueeze(const Term& term, const Ints& axes);
Term squeeze(const Term& term, const Ints& axes);
Term transpose(const Term& term, const Ints& order);
/// The axis `from` becomes the axis `to`, and the others keep their order.
Term moveAxis(const Term& term, int64_t from, int64_t to);
Term expand(const Term& term, const Term& shape);

Term concat(const Terms& parts, int64_t axis);
Term stack(const Terms& parts, int64_t axis);
/// `steps` may be omitted.
Term slice(const Term& term, const Ints& axes, const Term& starts, const Term& ends,
           const Term& steps = {});
Term slice(const Term& term, int64_t axis, const Operand& begin, const Operand& end);
Term gather(const Term& term, const Term& indices, int64_t axis = 0);
/// One place along an axis, without that axis.
Term pick(const Term& term, int64_t axis, int64_t index);
/// Element `index` of a vector, as a vector of one.
Term element(const Term& vector, int64_t index);
/// 0, 1, ... as int64.
Term iota(const Term& count);
/// `pads` has the beginnings of all axes, then their ends.
Term pad(const Term& term, const Term& pads, const Term& value);

/// Runs `compute` on the term with its channels, which `format` may put last, as the second axis.
Term channelsFirst(const Term& term, const std::string& format,
                   const std::function<Term(const Term&)>& compute);
bool isChannelsLast(const std::string& format);

/// A tensor seen as [outer, length, inner], for an axis that is known only at run time.
class AroundAxis {
 public:
  AroundAxis(const Term& term, const Term& axis);

  /// Of this tensor, or of one that differs in the length of that axis.
  Term flatten(const Term& term) const;
  /// The opposite, with these sizes in the place of that axis.
  Term restore(const Term& flat, const Term& middle) const;

 private:
  Term axis_;
  Term before_;
  Term after_;
};

}  // namespace graft::paddle
