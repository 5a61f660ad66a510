#include "eval/page/page.h"

#include <algorithm>

#include "support/text.h"

namespace graft::eval {
namespace {

constexpr std::string_view kPageStart = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Graft: accuracy</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1180px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; margin-bottom: .2em } h2 { font-size: 1.2em; margin: 1.8em 0 .3em }
h3 { font-size: 1em; margin: 1.2em 0 .3em }
p { margin: .3em 0 .8em } .note, small { color: #5b6675 }
h3, p, li, figcaption, td:first-child, th { overflow-wrap: anywhere }
.wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: right; border-bottom: 1px solid #dfe3e8; vertical-align: middle }
td { white-space: nowrap } th { min-width: 4em }
th:first-child, td:first-child { text-align: left; white-space: normal; min-width: 9em; padding-left: 0 }
td small { display: block } td svg { display: block }
.worse { color: #b3261e } .better { color: #17683a }
.row { display: flex; flex-wrap: wrap; gap: 12px } figure { margin: 0; flex: 1 1 240px; max-width: 380px }
figure img { max-width: 100%; max-height: 340px; display: block } figcaption { font-size: .9em }
.chart { max-width: 520px; flex-basis: 340px } .chart svg { width: 100% }
svg text { font-size: 11px; fill: #5b6675 } .grid { stroke: #dfe3e8; fill: none }
polyline { fill: none; stroke: var(--c); stroke-width: 2; vector-effect: non-scaling-stroke }
i { display: inline-block; width: .8em; height: .8em; margin-right: .4em; background: var(--c) }
.m0 { --c: #0072b2 } .m1 { --c: #e69f00 } .m2 { --c: #009e73 } .m3 { --c: #cc79a7 }
.m4 { --c: #56b4e9 } .m5 { --c: #d55e00 } .m6 { --c: #444 }
</style>
)";

std::string valueIn(const Metrics& metrics, const std::string& name) {
  const auto found = metrics.find(name);
  return found == metrics.end() ? "" : fmt::format("{:.3f}", found->second);
}

std::string differenceIn(const ModelEvaluation& model, const std::string& name) {
  const auto found = model.differences.find(name);
  if (found == model.differences.end()) return "";
  const auto& [difference, low, high] = found->second;
  const char* sure = low > 0 ? "better" : "";
  return fmt::format(R"(<small class="{}">{:+.3f} ({:+.3f} to {:+.3f})</small>)",
                     high < 0 ? "worse" : sure, difference, low, high);
}

std::string modelTable(const EvalReport& report, std::span<const Contender> contenders) {
  std::string html = fmt::format(R"(<div class="wide"><table><tr><th>Model<th>{}<th>ms<th>MB)",
                                 fmt::join(report.mainMetrics, "<th>"));
  for (size_t i = 0; i < contenders.size(); ++i) {
    const ModelEvaluation& model = report.models[i];
    html += "\n<tr><td>" + legendOf(contenders, i);
    for (const std::string& name : report.mainMetrics) {
      html += "<td>" + valueIn(model.metrics, name) + differenceIn(model, name);
    }
    html += model.medianMs ? fmt::format("<td>{:.3g}<td>{:.1f}", *model.medianMs,
                                         static_cast<double>(model.bytes) / 1e6)
                           : "<td><td>";
  }
  html += R"(</table></div><p class="note">)";
  if (contenders.size() > 1) {
    html +=
        "Below each metric is its difference from the first model, with the 95% interval from "
        "resampling the pictures. An interval that includes 0 shows no difference. ";
  }
  html += "The time is the median for one picture, on one thread.</p>\n<ul class=\"note\">";
  for (const ModelEvaluation& model : report.models) {
    if (model.preprocess.empty()) continue;
    html += fmt::format("<li>{}: classes paired {}. Pre-processing: {}.",
                        escapeMarkup(model.model.string()), escapeMarkup(model.pairing),
                        escapeMarkup(model.preprocess));
  }
  for (const std::string& warning : report.warnings) {
    html += "<li class=\"worse\">Warning: " + escapeMarkup(warning);
  }
  return html + "</ul>\n";
}

// The classes that lose most come first; for one model, the weakest.
std::vector<size_t> classOrder(const EvalReport& report) {
  const auto scoreOf = [&](const ModelEvaluation& model, size_t row) {
    const auto found = model.classes[row].metrics.find(report.mainMetrics[0]);
    return found == model.classes[row].metrics.end() ? 0 : found->second;
  };
  const auto rank = [&](size_t row) {
    const double first = scoreOf(report.models[0], row);
    double change = INFINITY;
    for (const ModelEvaluation& model : std::span(report.models).subspan(1)) {
      change = std::min(change, scoreOf(model, row) - first);
    }
    return std::pair(change, first);
  };
  std::vector<size_t> rows(report.models[0].classes.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::stable_sort(rows, {}, rank);
  return rows;
}

std::string classTable(const EvalReport& report, const Dataset& dataset,
                       std::span<const Contender> contenders) {
  std::vector<size_t> labelled;
  const std::vector<int64_t> counts = dataset.labelCounts();
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0) labelled.push_back(i);
  }
  std::string html = fmt::format(
      R"(<h2>Classes</h2><p class="note">{} A class with few labels is mostly chance.</p>)"
      R"(<div class="wide"><table><tr><th>Class<th>Labels)",
      contenders.size() > 1 ? "Those that lose most against the first model come first."
                            : "The weakest come first.");
  for (size_t i = 0; i < contenders.size(); ++i) {
    for (const Tally& tally : contenders[i].tallies) {
      html += fmt::format("<th>{}<br><small>{}</small>", legendOf(contenders, i),
                          tally.headlineNames()[0]);
    }
  }
  if (!dataset.classifies()) html += "<th>Precision<br>by recall";
  for (const size_t row : classOrder(report)) {
    const ClassScores& first = report.models[0].classes[row];
    html += fmt::format("\n<tr><td>{}<td>{}", escapeMarkup(first.name), first.labels);
    for (size_t i = 0; i < contenders.size(); ++i) {
      for (const Tally& tally : contenders[i].tallies) {
        html += "<td>" + valueIn(report.models[i].classes[row].metrics, tally.headlineNames()[0]);
      }
    }
    if (!dataset.classifies()) html += "<td>" + renderClassCurve(contenders, labelled[row]);
  }
  return html + "</table></div>\n";
}

}  // namespace

std::string styleOf(size_t contender) { return fmt::format("m{}", contender % 7); }

std::string legendOf(std::span<const Contender> contenders, size_t index) {
  const auto nameOfFile = [](const Contender& one) {
    return std::filesystem::path(one.title).filename().string();
  };
  const std::string name = nameOfFile(contenders[index]);
  const bool unique = !name.empty() && std::ranges::count(contenders, name, nameOfFile) == 1;
  return fmt::format(R"(<i class="{}"></i>{})", styleOf(index),
                     escapeMarkup(unique ? name : contenders[index].title));
}

std::string renderPage(const EvalReport& report, const Dataset& dataset,
                       std::span<const Contender> contenders) {
  return fmt::format(
      "{}<h1>Accuracy</h1>\n<p>{}: {} pictures, with {} labels of {} "
      "classes.</p>\n{}{}{}{}</html>\n",
      kPageStart, escapeMarkup(report.data.string()), report.images, report.labels,
      report.models[0].classes.size(), modelTable(report, contenders), renderCurves(contenders),
      renderExamples(dataset, contenders), classTable(report, dataset, contenders));
}

}  // namespace graft::eval
