// The partition as a picture: engines and fall-backs take turns from top to bottom, and arcs show
// the values that pass over a step.
#include <algorithm>
#include <set>

#include "api/draw_partition.h"
#include "support/error.h"
#include "support/text.h"

namespace graft::api {
namespace {

constexpr int kWidth = 960;
constexpr int kLeft = 16;
constexpr int kBoxWidth = 800;
constexpr int kLine = 19;
constexpr int kGap = 30;
constexpr size_t kLongestLine = 108;
constexpr size_t kMaxLines = 6;

constexpr std::string_view kStyle = R"(<style>
svg{font:13px system-ui,sans-serif;max-width:100%;height:auto;background:#fff}
svg text{fill:#1f2933} svg .title{font-weight:600;font-size:14px}
.engine{fill:#dff3e4;stroke:#2f855a} .fallback{fill:#fdf0dd;stroke:#c05621}
.edge{fill:none;stroke:#66788a;stroke-width:1.4;marker-end:url(#tip)}
</style>)";

std::string escaped(std::string_view text, size_t longest = SIZE_MAX) {
  std::u32string characters = decodeUtf8(text);
  if (characters.size() > longest) characters.replace(longest - 1, std::u32string::npos, U"…");
  return escapeMarkup(toUtf8(characters));
}

std::string countedOps(const std::map<std::string, int64_t>& ops) {
  std::vector<std::pair<std::string, int64_t>> sorted(ops.begin(), ops.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> parts;
  parts.reserve(sorted.size());
  for (const auto& [op, count] : sorted) {
    parts.push_back(count == 1 ? op : fmt::format("{} {}", count, op));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

struct Box {
  bool engine = false;
  std::string title;
  std::vector<std::string> lines;
  int top = 0;

  int height() const { return kLine * static_cast<int>(lines.size() + 1) + 14; }
};

Box engineBox(const CompileReport& report, const CompileReport::Engine& engine) {
  Box box{true,
          fmt::format("{}: {} nodes ({:.0f}%), {:.1f}% of the FLOPs", engine.name, engine.nodes,
                      percent(static_cast<double>(engine.nodes), static_cast<double>(report.nodes)),
                      percent(engine.flops, report.flops)),
          {countedOps(engine.ops)}};
  for (const CompileReport::Input& input : engine.inputs) {
    const std::optional<MinOptMax>& range = input.values ? input.values : input.shapes;
    std::string line = "takes " + input.type;
    if (range) {
      line += fmt::format(" {}[{}]", input.values ? "holding " : "", fmt::join((*range)[0], ","));
    }
    if (range && (*range)[0] != (*range)[2]) {
      line += fmt::format(" to [{}]", fmt::join((*range)[2], ","));
    }
    box.lines.push_back(line + ": " + input.name);
  }
  return box;
}

class Drawing {
 public:
  // Step 2n holds the fall-backs that can run after n engines, and step 2n + 1 the next engine.
  Drawing(const CompileReport& report, const compiler::Partition& partition) {
    std::unordered_map<const graph::Node*, size_t> steps;
    std::map<size_t, std::map<std::string, std::map<std::string, int64_t>>> reasons;
    for (size_t i = 0; i < partition.nodes.size(); ++i) {
      const graph::Node& node = *partition.nodes[i];
      const bool falls = partition.engineOf[i] == compiler::kFallback;
      const size_t step = steps[&node] =
          falls ? 2 * partition.stages[i] : 2 * partition.engineOf[i] + 1;
      if (falls) ++reasons[step][partition.refusals[i].reason][node.op()];
      for (const graph::Value* input : node.dependencies()) {
        if (input->producer() != nullptr && steps.at(input->producer()) < step) {
          edges_.emplace(steps.at(input->producer()), step);
        }
      }
    }
    for (size_t i = 0; i < report.engines.size(); ++i) {
      boxes_[2 * i + 1] = engineBox(report, report.engines[i]);
    }
    for (const auto& [step, groups] : reasons) {
      Box& box = boxes_[step] = {.title = "ONNX Runtime"};
      for (const auto& [reason, ops] : groups) {
        box.lines.push_back(fmt::format("{}: {}", reason, countedOps(ops)));
      }
    }
    for (auto& [step, box] : boxes_) {
      if (const size_t count = box.lines.size(); count > kMaxLines) {
        box.lines.resize(kMaxLines);
        box.lines.back() = fmt::format("and {} more", count - kMaxLines + 1);
      }
      box.top = std::exchange(height_, height_ + box.height() + kGap);
    }
  }

  std::string svg() const {
    std::string text = fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img">{2})"
        R"(<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">)"
        R"(<path d="M0 0L8 4L0 8z" fill="#66788a"/></marker>)",
        kWidth, height_, kStyle);
    for (const auto& [from, to] : edges_) text += edge(from, to);
    for (const auto& [step, box] : boxes_) {
      text += fmt::format(
          "\n"
          R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}" rx="6"/><text class="title" x="{}" y="{}">{}</text>)",
          box.engine ? "engine" : "fallback", kLeft, box.top, kBoxWidth, box.height(), kLeft + 12,
          box.top + 21, escaped(box.title));
      int y = box.top + 21;
      for (const std::string& line : box.lines) {
        text += fmt::format(R"(<text x="{}" y="{}"><title>{}</title>{}</text>)", kLeft + 12,
                            y += kLine, escaped(line), escaped(line, kLongestLine));
      }
    }
    return text + "\n</svg>\n";
  }

 private:
  std::string edge(size_t from, size_t to) const {
    const Box& upper = boxes_.at(from);
    const Box& lower = boxes_.at(to);
    if (std::next(boxes_.find(from))->first == to) {
      return fmt::format(R"(<path class="edge" d="M{} {}V{}"/>)", kLeft + kBoxWidth / 2,
                         upper.top + upper.height(), lower.top);
    }
    const int side = kLeft + kBoxWidth;
    const int reach = side + std::min(170, 20 + 18 * static_cast<int>(to - from));
    return fmt::format(R"(<path class="edge" d="M{0} {1}C{2} {1} {2} {3} {0} {3}"/>)", side,
                       upper.top + upper.height() - 12, reach, lower.top + 12);
  }

  std::map<size_t, Box> boxes_;
  std::set<std::pair<size_t, size_t>> edges_;
  int height_ = kLeft;
};

std::string fallbackTable(const CompileReport& report) {
  if (report.fallbacks.empty()) return "<p>No node falls back.</p>\n";
  std::string table =
      "<h2>Fall-backs</h2>\n<table><tr><th>Reason<th>What would remove it<th>Nodes\n";
  for (const auto& group : byReason(report)) {
    table += fmt::format("<tr><td>{}<td>{}<td><details><summary>{}</summary>",
                         escaped(group[0]->reason), escaped(group[0]->remedy), group.size());
    for (const CompileReport::Fallback* one : group) {
      table += fmt::format("{} <code>{}</code><br>", escaped(one->op), escaped(one->node));
    }
    table += "</details>\n";
  }
  return table + "</table>\n";
}

}  // namespace

std::string drawPartition(const CompileReport& report, const compiler::Partition& partition,
                          const std::string& title, bool pictureOnly) {
  std::string picture = Drawing(report, partition).svg();
  if (pictureOnly) return picture;
  double flops = 0;
  for (const CompileReport::Engine& engine : report.engines) flops += engine.flops;
  std::string uncounted;
  for (const std::string& work : report.uncounted) {
    uncounted += fmt::format("<p>The FLOPs leave out {}.</p>\n", escaped(work));
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{0}</title>
<style>body{{font:15px system-ui,sans-serif;color:#1f2933;background:#fff;max-width:960px;margin:24px auto;padding:0 16px}}
h1{{font-size:20px;overflow-wrap:anywhere}} h2{{font-size:17px}} table{{border-collapse:collapse;width:100%}}
td,th{{text-align:left;vertical-align:top;padding:6px 10px;border-bottom:1px solid #d9e0e6}} code{{overflow-wrap:anywhere}}</style>
<h1>{0} for {1}, {2}</h1>
<p>Engines: {3}, with {4} of {5} nodes and {6:.1f}% of {7:.3g} GFLOPs.</p>
{10}{8}{9}</html>
)",
                     escaped(title), report.target, report.precision, report.engines.size(),
                     report.nodes - std::ssize(report.fallbacks), report.nodes,
                     percent(flops, report.flops), report.flops / 1e9, picture,
                     fallbackTable(report), uncounted);
}

}  // namespace graft::api
