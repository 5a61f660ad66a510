// Precision-recall curves, as SVG.
#include <algorithm>
#include <cmath>

#include "eval/page/page.h"

namespace graft::eval {
namespace {

// In a square from 0 to 100, with the precision upwards.
std::string curveLines(std::span<const Contender> contenders, Measure measure,
                       std::optional<size_t> classIndex) {
  std::string svg;
  for (size_t i = 0; i < contenders.size(); ++i) {
    const auto tally = std::ranges::find(contenders[i].tallies, measure, &Tally::measure);
    if (tally == contenders[i].tallies.end()) continue;
    const Curve curve = tally->curve(classIndex);
    if (std::isnan(curve[0])) continue;
    svg += fmt::format(R"(<polyline class="{}" points=")", styleOf(i));
    for (size_t x = 0; x < curve.size(); ++x) {
      const bool flat =
          x > 0 && x + 1 < curve.size() && curve[x - 1] == curve[x] && curve[x] == curve[x + 1];
      if (!flat) svg += fmt::format("{},{:.1f} ", x, 100 - 100 * curve[x]);
    }
    svg += "\"/>";
  }
  return svg;
}

std::string chartOf(std::span<const Contender> contenders, Measure measure) {
  constexpr std::array kTitles = {
      "Boxes, at an IoU of 0.5", "Masks, at an IoU of 0.5", "Keypoints, at an OKS of 0.5",
      "Oriented boxes, at a ProbIoU of 0.5", "First answers, from the most confident on"};
  std::string grid;
  for (int tick = 0; tick <= 5; ++tick) {
    grid += fmt::format(
        R"(<path class="grid" d="M{0} 10V290M50 {1}H450"/><text x="{0}" y="305" text-anchor="middle">{2}</text>)"
        R"(<text x="44" y="{3}" text-anchor="end">{2}</text>)",
        50 + 80 * tick, 290 - 56 * tick, tick / 5.0, 294 - 56 * tick);
  }
  return fmt::format(
      R"svg(<figure class="chart"><figcaption>{}</figcaption><svg viewBox="0 0 460 325" role="img">{})svg"
      R"svg(<text x="250" y="321" text-anchor="middle">Recall</text>)svg"
      R"svg(<text transform="translate(14 150) rotate(-90)" text-anchor="middle">Precision</text>)svg"
      R"svg(<g transform="translate(50 10) scale(4 2.8)">{}</g></svg></figure>)svg",
      kTitles.at(static_cast<size_t>(measure)), grid,
      curveLines(contenders, measure, std::nullopt));
}

}  // namespace

std::string renderCurves(std::span<const Contender> contenders) {
  std::set<Measure> measures;
  std::string html = "<h2>Precision and recall</h2><p>";
  for (size_t i = 0; i < contenders.size(); ++i) {
    html += legendOf(contenders, i) + " &emsp; ";
    for (const Tally& tally : contenders[i].tallies) measures.insert(tally.measure());
  }
  html += R"(</p><div class="row">)";
  for (const Measure measure : measures) html += chartOf(contenders, measure);
  return html + "</div>\n";
}

std::string renderClassCurve(std::span<const Contender> contenders, size_t classIndex) {
  return fmt::format(
      R"(<svg width="110" height="40" viewBox="-2 -5 104 110" preserveAspectRatio="none">)"
      R"(<path class="grid" d="M0 0V100H100"/>{}</svg>)",
      curveLines(contenders, contenders[0].tallies[0].measure(), classIndex));
}

}  // namespace graft::eval
