#include "engine/cpu/onednn/convolution.h"

#include <list>
#include <mutex>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/onednn/library.h"

namespace graft::engine::cpu::onednn {
namespace {

using Description = Owned<dnnl_memory_desc>;

// Without threads, it runs on the caller's.
class Pool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Pool(const Threads* threads) : threads_(threads) {}

  int get_num_threads() const override {
    return threads_ == nullptr ? 1 : static_cast<int>(threads_->count());
  }
  bool get_in_parallel() const override { return busy_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    if (threads_ == nullptr || busy_) {
      for (int i = 0; i < count; ++i) body(i, count);
      return;
    }
    busy_ = true;
    threads_->forEach(count, [&](int64_t i) { body(static_cast<int>(i), count); });
    busy_ = false;
  }

 private:
  const Threads* threads_;
  bool busy_ = false;
};

Description describe(const Dims& dims, dnnl_format_tag_t layout) {
  dnnl_dims_t sizes{};
  std::ranges::copy(dims, sizes);
  return create(GRAFT_DNNL(memory_desc_destroy), GRAFT_DNNL(memory_desc_create_with_tag),
                static_cast<int>(dims.rank()), sizes, dnnl_f32, layout);
}

class Primitive {
 public:
  explicit Primitive(Owned<dnnl_primitive_desc> choice)
      : choice_(std::move(choice)),
        primitive_(
            create(GRAFT_DNNL(primitive_destroy), GRAFT_DNNL(primitive_create), choice_.get())) {}

  const_dnnl_memory_desc_t description(int role) const {
    return GRAFT_DNNL(primitive_desc_query_md)(choice_.get(), dnnl_query_exec_arg_md, role);
  }

  int64_t bytes(int role) const {
    return static_cast<int64_t>(GRAFT_DNNL(memory_desc_get_size)(description(role)));
  }

  std::string method() const {
    const char* name = "";
    check(GRAFT_DNNL(primitive_desc_query)(choice_.get(), dnnl_query_impl_info_str, 0,
                                           static_cast<void*>(&name)));
    return name;
  }

  void run(std::initializer_list<std::pair<int, const void*>> tensors,
           const Threads* threads) const {
    Pool pool(threads);
    const auto stream =
        create(GRAFT_DNNL(stream_destroy), GRAFT_DNNL(threadpool_interop_stream_create), engine(),
               static_cast<void*>(static_cast<dnnl::threadpool_interop::threadpool_iface*>(&pool)));
    std::vector<Owned<dnnl_memory>> memories;
    std::vector<dnnl_exec_arg_t> arguments;
    for (const auto& [role, data] : tensors) {
      memories.push_back(create(GRAFT_DNNL(memory_destroy), GRAFT_DNNL(memory_create),
                                description(role), engine(), const_cast<void*>(data)));
      arguments.push_back({role, memories.back().get()});
    }
    check(GRAFT_DNNL(primitive_execute)(primitive_.get(), stream.get(),
                                        static_cast<int>(arguments.size()), arguments.data()));
    check(GRAFT_DNNL(stream_wait)(stream.get()));
  }

 private:
  Owned<dnnl_primitive_desc> choice_;
  Owned<dnnl_primitive> primitive_;
};

class Prepared final : public Convolution {
 public:
  Prepared(Primitive primitive, const float* weights, const float* bias)
      : primitive_(std::move(primitive)), weights_(weights), bias_(bias) {}

  std::string method() const override { return primitive_.method(); }

  void run(const float* in, float* out, const Threads& threads) const override {
    primitive_.run({{DNNL_ARG_SRC, in},
                    {DNNL_ARG_WEIGHTS, weights_},
                    {DNNL_ARG_BIAS, bias_},
                    {DNNL_ARG_DST, out},
                    {DNNL_ARG_SCRATCHPAD,
                     scratchBytes(Slot::kLibrary, primitive_.bytes(DNNL_ARG_SCRATCHPAD))}},
                   &threads);
  }

 private:
  Primitive primitive_;
  const float* weights_;
  const float* bias_;
};

}  // namespace

struct Weights::State {
  /// As oneDNN counts: [groups,] outputs, inputs, height, width.
  Dims dims;
  std::vector<float> weights;
  std::vector<float> bias;
  bool transposed;
  std::mutex mutex;
  std::list<std::pair<Description, Floats>> packed;

  const float* packedFor(const Primitive& layer) {
    const const_dnnl_memory_desc_t wanted = layer.description(DNNL_ARG_WEIGHTS);
    const std::scoped_lock lock(mutex);
    for (const auto& [description, floats] : packed) {
      if (GRAFT_DNNL(memory_desc_equal)(description.get(), wanted) != 0) return floats.data();
    }
    const Description plain = describe(dims, dims.rank() == 5 ? dnnl_gohwi : dnnl_ohwi);
    check(GRAFT_DNNL(threadpool_interop_set_max_concurrency)(1));
    const Primitive reorder(create(GRAFT_DNNL(primitive_desc_destroy),
                                   GRAFT_DNNL(reorder_primitive_desc_create), plain.get(), engine(),
                                   wanted, engine(), nullptr));
    Floats floats(ceilDiv(layer.bytes(DNNL_ARG_WEIGHTS), sizeof(float)));
    reorder.run({{DNNL_ARG_FROM, weights.data()}, {DNNL_ARG_TO, floats.data()}}, nullptr);
    packed.emplace_back(
        create(GRAFT_DNNL(memory_desc_destroy), GRAFT_DNNL(memory_desc_clone), wanted),
        std::move(floats));
    return packed.back().second.data();
  }
};

Weights::Weights(const Dims& dims, std::vector<float> weights, std::vector<float> bias,
                 bool transposed)
    : state_(
          new State{Dims{dims[0], dims[1], dims[4], dims[2], dims[3]}.part(dims[0] > 1 ? 0 : 1, 5),
                    std::move(weights), std::move(bias), transposed}) {
  engine();  // a missing library fails the load, not the first run
}

Weights::~Weights() = default;

std::shared_ptr<const Convolution> Weights::prepare(const Dims& images, const Window& w,
                                                    int64_t threads) const {
  State& s = *state_;
  const auto outputs = std::ssize(s.bias);
  const Description in = describe(images, dnnl_nhwc);
  const Description weights = describe(s.dims, dnnl_format_tag_any);
  const Description bias = describe({outputs}, dnnl_x);
  const Description out = describe({images[0], outputs, w.y.outputs, w.x.outputs}, dnnl_nhwc);
  const dnnl_dims_t strides = {w.y.stride, w.x.stride};
  const dnnl_dims_t gaps = {w.y.dilation - 1, w.x.dilation - 1};
  const dnnl_dims_t before = {w.y.before, w.x.before};
  const dnnl_dims_t after = {w.y.after, w.x.after};
  const auto options =
      create(GRAFT_DNNL(primitive_attr_destroy), GRAFT_DNNL(primitive_attr_create));
  check(GRAFT_DNNL(primitive_attr_set_scratchpad_mode)(options.get(), dnnl_scratchpad_mode_user));
  check(GRAFT_DNNL(threadpool_interop_set_max_concurrency)(static_cast<int>(threads)));
  Primitive layer(create(GRAFT_DNNL(primitive_desc_destroy),
                         s.transposed ? GRAFT_DNNL(deconvolution_forward_primitive_desc_create)
                                      : GRAFT_DNNL(convolution_forward_primitive_desc_create),
                         engine(), dnnl_forward_inference,
                         s.transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct,
                         in.get(), weights.get(), bias.get(), out.get(), strides, gaps, before,
                         after, options.get()));
  const float* packed = s.packedFor(layer);
  return std::make_shared<Prepared>(std::move(layer), packed, s.bias.data());
}

}  // namespace graft::engine::cpu::onednn
