// A whole op library on the kit: example::Scale multiplies each row of x by a weight and a factor.
#include "graft/op.h"

namespace {

namespace op = graft::op;

class Scale {
 public:
  explicit Scale(const op::Attributes& attributes) : factor_(attributes.get("factor", 1.0F)) {}

  void operator()(op::Call& call) const {
    const auto x = call.input<float>("x", {op::kAny, op::kAny});
    const auto weights = call.input<float>("weights", {x.dim(0)});
    const auto y = call.output<float>("y", x.shape());
    call.parallelFor(x.dim(0), [&](int64_t row) {
      for (int64_t i = row * x.dim(1); i < (row + 1) * x.dim(1); ++i) {
        y.data()[i] = x.data()[i] * weights.data()[row] * factor_;
      }
    });
  }

 private:
  float factor_;
};

void addOps(op::Registry& registry) {
  registry.add<Scale>({"example"}, "Scale",
                      {{op::port<float>("x"), op::port<float>("weights")}, {op::port<float>("y")}});
}

}  // namespace

GRAFT_OP_EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  return op::registerOps<addOps>("example", options, base);
}
