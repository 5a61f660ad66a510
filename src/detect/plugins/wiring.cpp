#include "detect/plugins/wiring.h"

#include <algorithm>
#include <numeric>

#include "detect/boxes.h"
#include "detect/channels.h"
#include "passes/probe.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;
using Severity = Finding::Severity;

// The nodes through which a value is only moved, cut or cast; nearest first.
std::vector<const Node*> movesBefore(const Value& value) {
  std::vector<const Node*> moves;
  for (const Node* node = value.producer();
       node != nullptr && (node->has(graph::Trait::kView | graph::Trait::kCuts) ||
                           node->isAnyOf({"Cast", "Transpose"}));
       node = node->input(0).producer()) {
    moves.push_back(node);
  }
  return moves;
}

// The tensor that it was cut from, or null.
const Value* cutFrom(const Value& value) {
  const Value* whole = nullptr;
  for (const Node* node : movesBefore(value)) {
    if (node->has(graph::Trait::kCuts)) whole = &node->input(0);
  }
  return whole;
}

graph::Model upTo(const graph::Model& model, const std::vector<std::string>& names) {
  graph::Model part(model.toProto());
  cutAfter(part, names);
  return part;
}

class Examiner {
 public:
  Examiner(const graph::Model& model, const Plugin& plugin, const passes::Inputs& inputs,
           const runtime::SessionOptions& options)
      : model_(model),
        plugin_(plugin),
        inputs_(inputs),
        options_(options),
        boxSource_(cutFrom(plugin.boxes())),
        scoreSource_(cutFrom(plugin.scores())) {
    wiring_.centres = plugin.centres;
  }

  Wiring run(const HeadRequest& request) {
    sampleInputs();
    const Value* source = boxSource_ != nullptr ? boxSource_ : scoreSource_;
    if (source != nullptr && plugin_.width() == 4 && plugin_.node->optionalInput(2) == nullptr) {
      examineSource(*source, request);
    } else if (!request.kind.empty()) {
      throw badInput("--head is given, but the inputs of {} are not cut from one tensor",
                     plugin_.node->describe());
    }
    if (!wiring_.centres && !wiring_.head && (tracedCentres_ || look_.centres)) {
      reportCentres(tracedCentres_);
    }
    if (!wiring_.centres && unconverted_) {
      wiring_.doubt = {
          "centre-boxes", Severity::kWarning,
          fmt::format(
              "{} reads corners, and gets its boxes straight from a head that does not show what "
              "they are; a YOLO head gives centres and sizes, which --head centres converts",
              plugin_.node->describe()),
          "--nms trt-efficient --head centres"};
    }
    if (!failure_.empty() && !wiring_.broken) {
      fault("does-not-run",
            fmt::format("the inputs of {} cannot be computed: {}", plugin_.node->describe(),
                        failure_),
            true);
    }
    checkAttributes();
    checkBatch();
    return wiring_;
  }

 private:
  void fault(const char* id, std::string message, bool breaks = false) {
    wiring_.findings.push_back({id, Severity::kError, std::move(message)});
    wiring_.faulty = true;
    wiring_.broken |= breaks;
  }

  void reportCentres(bool certain) {
    const bool faulty = wiring_.faulty;
    fault(
        "centre-boxes",
        fmt::format("{} reads corners, but its boxes {} centres and sizes; it suppresses the wrong "
                    "ones, and returns them as they are",
                    plugin_.node->describe(), certain ? "are" : "look like"));
    wiring_.centres = true;
    wiring_.faulty = certain || faulty;
    if (!certain) wiring_.findings.back().command = "--nms trt-efficient";
  }

  void sampleInputs() {
    const std::vector<std::string> names = {plugin_.boxes().name(), plugin_.scores().name()};
    const graph::Model part = upTo(model_, names);
    const runtime::Tensors feeds = inputs_.example(inputs_.batch());
    try {
      const runtime::Tensors values = passes::Probe(part).run({&feeds, 1}, names, options_)[0];
      wiring_.boxes = values.at(names[0]).shape();
      wiring_.scores = values.at(names[1]).shape();
      if (inputs_.image() == nullptr || plugin_.width() != 4 ||
          plugin_.node->optionalInput(2) != nullptr) {
        return;
      }
      look_ = lookAt(values.at(names[0]).cast(ElementType::kFloat));
      wiring_.normalised = look_.normalised;
      const auto origins = traceChannels(*part.graph().find(names[0]), wiring_.boxes.size() - 1,
                                         passes::measurement(part, inputs_, options_).shapes)
                               .channels;
      tracedCentres_ = origins.size() == 4 && (origins[0] & origin::kHalved) != 0 &&
                       (origins[2] & origin::kHalved) == 0 && !look_.corners;
    } catch (const Error& error) {
      failure_ = error.message();
    }
  }

  int64_t classesTaken() const {
    if (plugin_.type == Plugin::Type::kBatched) return plugin_.node->intAttribute("numClasses", 0);
    return wiring_.scores.size() >= 3 ? wiring_.scores[2] : 0;
  }

  void examineSource(const Value& source, const HeadRequest& asked) {
    const graph::Model part = upTo(model_, {source.name()});
    const passes::MeasuredShapes measurement = passes::measurement(part, inputs_, options_);
    const Shape& shape = measurement.shapes.of(source);
    if (shape.size() != 3) return;
    HeadRequest request = asked;
    request.tensors = source.name();
    const HeadKind* kind = nullptr;
    try {
      Warnings ignored;
      const Head head = findHead(part, measurement, request, ignored);
      if (!head.tensor.empty() || !asked.kind.empty()) kind = head.kind;
    } catch (const Error&) {
      if (!asked.kind.empty()) throw;
    }
    const bool oneSource = boxSource_ == scoreSource_;
    const bool known = kind != nullptr;
    if (!known && oneSource && shape[2] == 5 + classesTaken() && !look_.corners) {
      kind = &headKindNamed("yolov5");
    }
    if (!failure_.empty()) checkCuts(shape);
    if (kind != nullptr && boxSource_ == &source && !plugin_.centres && kind->name != "corners") {
      reportCentres(true);
    }
    if (kind != nullptr && scoreSource_ == &source && kind->objectness && kind->name != "yolov6") {
      fault("objectness",
            fmt::format("the scores of {} are not objectness times class score, so it takes "
                        "far too many candidates, or the wrong classes",
                        plugin_.node->describe()));
    }
    unconverted_ = kind == nullptr && boxSource_ == &source && !look_.corners;
    if (kind == nullptr && oneSource && !failure_.empty() && shape[2] == 4 + classesTaken()) {
      kind = &headKindNamed(plugin_.centres ? "centres" : "corners");
    }
    if (kind != nullptr && (wiring_.faulty || !failure_.empty() || !asked.kind.empty())) {
      request.kind = kind->name;
      wiring_.head = request;
      wiring_.normalised = false;
      pixels_ = kind->name != "corners" && kind->name != "centres";
    }
    pixels_ |= known;
  }

  // Scripts hold the numbers of one model: its channels in a Split, its boxes in a Reshape.
  void checkCuts(const Shape& head) {
    for (const Node* node : movesBefore(plugin_.boxes())) {
      const Shape numbers = node->ints(node->is("Split") ? "split" : "shape", 1).value_or(Shape{});
      const int64_t total = std::reduce(numbers.begin(), numbers.end());
      if (node->is("Split") && !numbers.empty() && std::ranges::count(head, total) == 0) {
        fault("split-sizes",
              fmt::format("{} cuts {} channels from the head, which is {}", node->describe(), total,
                          describe(head)),
              true);
      }
      if (node->is("Reshape") && numbers.size() >= 3 && numbers[1] > 0 &&
          std::ranges::count(head, numbers[1]) == 0) {
        fault("fixed-box-count",
              fmt::format("{} is fixed at {} boxes, but the head is {}", node->describe(),
                          numbers[1], describe(head)),
              true);
      }
    }
  }

  void checkBatch() {
    for (const Node* node : movesBefore(plugin_.boxes())) {
      const Shape target = node->is("Reshape") ? node->ints("shape", 1).value_or(Shape{}) : Shape{};
      if (!inputs_.hasOpenBatch() || target.empty() || target[0] < 1) continue;
      wiring_.findings.push_back(
          {"false-dynamic-batch", Severity::kError,
           fmt::format("the batch is dynamic in name only: {} has a fixed batch size in its target",
                       node->describe()),
           "--dynamic-batch"});
      return;
    }
  }

  void checkAttributes() {
    if (plugin_.type != Plugin::Type::kBatched) return;
    const Node& node = *plugin_.node;
    const int64_t perRow = wiring_.boxes.size() == 4 ? wiring_.boxes[2] : 1;
    if (node.intAttribute("shareLocation", 1) == 0 && perRow == 1) {
      const std::string message = fmt::format(
          "{} has shareLocation=0, which asks for a box per class, but it gets one box for all",
          node.describe());
      if (classesTaken() > 1) {
        fault("share-location", message, true);
      } else {
        wiring_.findings.push_back({"share-location", Severity::kNote,
                                    message + "; that holds only for one class",
                                    "--nms trt-efficient"});
      }
    }
    if (wiring_.scores.size() >= 3 && wiring_.scores[2] != classesTaken()) {
      fault("class-count",
            fmt::format("{} has numClasses={}, but gets scores for {}", node.describe(),
                        classesTaken(), wiring_.scores[2]),
            true);
    }
    const bool measured = inputs_.image() != nullptr && failure_.empty();
    if (plugin_.clips && (measured ? !look_.normalised : pixels_ || plugin_.widensBoxes)) {
      fault(
          "clip-boxes",
          fmt::format("{} has clipBoxes on, which clamps its boxes to 0..1, but they are in pixels",
                      node.describe()));
    }
  }

  const graph::Model& model_;
  const Plugin& plugin_;
  const passes::Inputs& inputs_;
  const runtime::SessionOptions& options_;
  const Value* boxSource_;
  const Value* scoreSource_;
  Wiring wiring_;
  std::string failure_;  // why the plugin's inputs cannot be computed
  BoxLook look_;
  bool tracedCentres_ = false;
  bool pixels_ = false;
  bool unconverted_ = false;  // the boxes come straight from a head of no known kind
};

void requireOnlyOutputs(const Node& plugin, const Node& node) {
  for (const Value* output : node.outputs()) {
    for (const graph::Use use :
         output == nullptr ? std::span<const graph::Use>() : output->uses()) {
      if (!use.node->has(graph::Trait::kView) && !use.node->is("Cast")) {
        throw badInput("{} cannot be replaced, because {} works on its results", plugin.describe(),
                       use.node->describe())
            .hint("--lower rewrites it to standard ops in its place");
      }
      requireOnlyOutputs(plugin, *use.node);
    }
  }
}

// The plugin's inputs as one head: [B,N,4+C], and the angle.
Value* joinInputs(graph::Builder& build, Plugin plugin, const Wiring& wiring,
                  const passes::Inputs& inputs) {
  if (wiring.scores.size() < 3) {
    throw badInput(
        "{} cannot be replaced: its inputs cannot be computed, and come from no head that Graft "
        "knows",
        plugin.node->describe())
        .hint("name the head with --head");
  }
  if (wiring.boxes.size() == 4 && wiring.boxes[2] > 1) {
    throw badInput("{} has a box for each class, which no --nms form takes",
                   plugin.node->describe())
        .hint("--lower rewrites it to standard ops in its place");
  }
  plugin.centres = wiring.centres;
  Value* all = build.squeeze(cornersOf(build, plugin), 2);
  Value* boxes = cornersToCentres(build, all);
  if (const auto size = inputs.imageSize(); size && wiring.normalised) {
    boxes = toPixels(build, boxes, *size, inputs);
  }
  const int64_t classes = wiring.scores[2];
  Value* scores = build.reshape(build.cast(&plugin.scores(), ElementType::kFloat), {0, 0, classes});
  if (plugin.logits) scores = build.op("Sigmoid", {scores});
  if (plugin.background >= 0 && plugin.background < classes) {
    std::vector<float> counted(classes, 1);
    counted[plugin.background] = 0;
    scores = build.mul(scores, build.constant(Tensor::of<float>({classes}, counted)));
  }
  std::vector<Value*> parts = {boxes, scores};
  if (plugin.width() == 5) parts.push_back(build.slice(all, 2, 4, 5));
  return build.concat(parts, 2);
}

}  // namespace

void cutAfter(graph::Model& model, std::span<const std::string> names) {
  graph::Rewriter rewriter(model, "graft/");
  std::map<std::string, onnx::TypeProto> types;
  for (const graph::Declaration& output : model.graph().outputs()) {
    types[output.value->name()] = output.proto.type();
  }
  rewriter.clearOutputs();
  for (const std::string& name : names) {
    Value* value = model.graph().find(name);
    if (value == nullptr) throw badInput("the model no longer has its head '{}'", name);
    if (!value->isOutput()) rewriter.addOutput(*value, name, types[name]);
  }
  rewriter.finish();
  model.dropDomain("TRT");
  model.dropDomain("ai.graft");
}

Wiring examineWiring(const graph::Model& model, const Plugin& plugin, const passes::Inputs& inputs,
                     const HeadRequest& request, const runtime::SessionOptions& options) {
  return Examiner(model, plugin, inputs, options).run(request);
}

HeadRequest detachPlugin(graph::Model& model, const Plugin& plugin, const Wiring& wiring,
                         const passes::Inputs& inputs, Warnings& warnings) {
  requireOnlyOutputs(*plugin.node, *plugin.node);
  const std::string name = plugin.node->describe();
  if (plugin.widensBoxes) {
    warnings.push_back(name + " adds a pixel to each side for its IoU, and the new NMS does not");
  }
  if (wiring.normalised) {
    warnings.push_back(name +
                       " gives boxes from 0 to 1; the new NMS gives them in pixels, not clipped");
  }
  HeadRequest request = wiring.head.value_or(HeadRequest{.kind = "centres", .task = Task::kDetect});
  if (!wiring.head) {
    graph::Rewriter rewriter(model, "graft/head/");
    graph::Builder build(rewriter);
    request.tensors = joinInputs(build, plugin, wiring, inputs)->name();
    if (plugin.width() == 5) request.task = Task::kOriented;
  }
  cutAfter(model, {&request.tensors, 1});
  return request;
}

}  // namespace graft::detect
