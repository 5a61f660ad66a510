#include "detect/matching.h"

#include <algorithm>
#include <cmath>

namespace graft::detect {
namespace {

struct Entry {
  const Row* row;
  size_t side;
  bool paired = false;
  bool excused = false;
};

float distance(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return INFINITY;
  float difference = 0;
  float scale = 1;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    difference =
        std::isfinite(a[i] - b[i]) ? std::max(difference, std::abs(a[i] - b[i])) : INFINITY;
  }
  for (const float value : a) {
    scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  }
  return difference / scale;
}

float distance(const Row& a, const Row& b) {
  return std::max(
      {distance(a.box, b.box), distance(a.extras, b.extras), std::abs(a.score - b.score)});
}

int64_t pairUp(std::span<Entry> entries, float tolerance) {
  int64_t pairs = 0;
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    Entry* partner = nullptr;
    float minimum = tolerance;
    for (auto other = entry + 1; !entry->paired && other != entries.end() &&
                                 entry->row->score - other->row->score <= tolerance;
         ++other) {
      if (other->paired || other->side == entry->side || other->row->label != entry->row->label) {
        continue;
      }
      const float apart = distance(*entry->row, *other->row);
      if (apart <= minimum && (partner == nullptr || apart < minimum)) {
        std::tie(minimum, partner) = std::pair(apart, &*other);
      }
    }
    if (partner == nullptr) continue;
    entry->paired = partner->paired = true;
    ++pairs;
  }
  return pairs;
}

// Whether `other`, of the other list, explains why `row` is absent from that.
bool explains(const Row& row, const Entry& other, const Allowance& allowance) {
  const float tolerance = allowance.tolerance;
  if (other.row->score < row.score - tolerance) return false;
  const bool tied = !other.paired && other.row->score <= row.score + tolerance;
  // Two classes of one box were nearly equal.
  if (tied && other.row->label != row.label && distance(other.row->box, row.box) <= tolerance) {
    return true;
  }
  if (!allowance.iou || (!allowance.agnostic && other.row->label != row.label)) return false;
  const float overlap = overlapOf(row, *other.row, allowance.rotated);
  if (other.paired) return std::abs(overlap - *allowance.iou) <= 2 * tolerance;
  // A rival has a score of its own. With the very same one it is this row with another box.
  return overlap > *allowance.iou - 2 * tolerance &&
         (other.excused || (tied && other.row->score != row.score));
}

}  // namespace

Matching matchRows(const Rows& first, const Rows& second, const Allowance& allowance) {
  const std::array lists = {&first, &second};
  std::vector<Entry> entries;
  std::array<float, 2> cutoffs = {allowance.confidence, allowance.confidence};
  for (size_t side = 0; side < lists.size(); ++side) {
    for (const Row& row : *lists[side]) entries.push_back({&row, side});
    if (allowance.maxDetections > 0 && std::ssize(*lists[side]) >= allowance.maxDetections) {
      cutoffs[side] = std::ranges::min(*lists[side], {}, &Row::score).score;
    }
  }
  std::erase_if(entries, [](const Entry& entry) { return std::isnan(entry.row->score); });
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& e) { return e.row->score; });

  Matching matching{.pairs = pairUp(entries, allowance.tolerance)};
  const auto placeByPlace = [&](const auto& alike) {
    return std::ranges::equal(first, second, alike);
  };
  matching.reordered = placeByPlace([&](const Row& a, const Row& b) {
                         return std::abs(a.score - b.score) <= allowance.tolerance;
                       }) &&
                       !placeByPlace([&](const Row& a, const Row& b) {
                         return a.label == b.label && distance(a, b) <= allowance.tolerance;
                       });
  for (Entry& entry : entries) {
    if (entry.paired) continue;
    const Row& row = *entry.row;
    const float cutoff = cutoffs[1 - entry.side];
    entry.excused = (cutoff > 0 &&
                     row.score <= cutoff * (1 + allowance.tolerance) + allowance.tolerance / 10) ||
                    std::ranges::any_of(entries, [&](const Entry& other) {
                      return other.side != entry.side && explains(row, other, allowance);
                    });
    if (!entry.excused) {
      matching.fault =
          fmt::format("only {} finds class {} at [{:.5g}] with score {:.5g}",
                      allowance.titles[entry.side], row.label, fmt::join(row.box, ", "), row.score);
      break;
    }
    ++matching.ties;
  }
  return matching;
}

}  // namespace graft::detect
