// The op's contract, and its registration. This code runs on the host for every device.
#include "graft/op.h"
#include "maths.h"

namespace {

namespace op = graft::op;

template <class T>
class TemplateOpKernel {
 public:
  // The tensors may lie on a GPU, so only the maths reads their elements.
  static constexpr bool kRunsOnGpu = true;

  explicit TemplateOpKernel(const op::Attributes& attributes)
      : limit_(attributes.get("limit", 6.0F)) {
    if (!(limit_ > 0)) op::fail("the attribute 'limit' is ", limit_, "; expected over 0");
  }

  void operator()(op::Call& call) const {
    const auto x = call.input<T>("x");
    const auto gate = call.input<T>("gate", x.shape());
    const auto y = call.output<T>("y", x.shape());
    call.forEach(y.size(), TemplateOpMaths<T>{x.data(), gate.data(), y.data(), limit_});
  }

 private:
  float limit_;
};

template <class T>
void addFor(op::Registry& registry) {
  registry.add<TemplateOpKernel<T>>({"custom.template_op"}, "TemplateOp",
                                    {{op::port<T>("x"), op::port<T>("gate")},
                                     {op::port<T>("y")},
                                     [](op::Inference& in) { in.set("y", in.dims("x")); }});
}

void addOps(op::Registry& registry) {
  addFor<float>(registry);
  addFor<graft::Half>(registry);
}

}  // namespace

GRAFT_OP_EXPORT OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                          const OrtApiBase* base) {
  return op::registerOps<addOps>("custom.template_op", options, base);
}
