#include "eval/pairing.h"

#include <algorithm>
#include <numeric>

#include "eval/known_classes.h"

namespace graft::eval {
namespace {

/// For each class of the data, that of the model.
using Places = std::vector<int32_t>;

struct Reading {
  Places places;
  std::string method;
};

bool areJustNumbers(const detect::Names& names) {
  return std::ranges::none_of(
      names, [](const std::string& name) { return numberInName(name) == kUnpaired; });
}

std::string firstFew(std::span<const std::string> names) {
  constexpr size_t kShown = 5;
  const std::string list =
      fmt::format("'{}'", fmt::join(names.first(std::min(kShown, names.size())), "', '"));
  return names.size() <= kShown ? list : fmt::format("{} and {} more", list, names.size() - kShown);
}

class Pairer {
 public:
  Pairer(const detect::Names& names, int64_t classes, const Dataset& dataset, Warnings& warnings)
      : names_(names),
        classes_(names.empty() ? classes : std::ssize(names)),
        dataset_(dataset),
        counts_(dataset.labelCounts()),
        warnings_(warnings) {
    for (const DataClass& one : dataset.classes) dataNames_.push_back(one.name);
  }

  Reading choose(PairBy by) const {
    std::vector<Reading> readings;
    if (by != PairBy::kNumber) {
      // A model trained on folders named 0, 1, 10, 2 has just those names, in that order.
      if (!names_.empty() && areJustNumbers(names_) == areJustNumbers(dataNames_)) {
        if (!areJustNumbers(names_)) return byName();
        if (Places places = matchNames(dataNames_, names_); isWhole(places)) {
          return {places, "by name"};
        }
      }
      if (areJustNumbers(names_)) addKnownOrders(readings);
    }
    if (by != PairBy::kName) addNumberings(readings, by == PairBy::kNumber);
    std::erase_if(readings, [&](const Reading& one) { return !isWhole(one.places); });
    if (readings.empty()) throw noPairing();
    for (const Reading& other : readings) {
      if (by == PairBy::kEither && !agree(readings[0].places, other.places)) {
        throw badInput("the classes could pair up in two ways: {}, or {}", readings[0].method,
                       other.method)
            .hint("give the model's classes with --names, or choose with --pair-by name or number");
      }
    }
    return readings[0];
  }

  Pairing invert(const Reading& reading) const {
    const int64_t known = classes_ > 0 ? classes_ : std::ranges::max(reading.places) + 1;
    Pairing pairing{std::vector<int32_t>(known, kUnpaired), reading.method};
    for (size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] > 0) pairing.dataClasses[reading.places[i]] = static_cast<int32_t>(i);
    }
    return pairing;
  }

 private:
  // Only the classes that have labels matter.
  detect::Names unpairedIn(const Places& places) const {
    detect::Names missing;
    for (size_t i = 0; i < places.size(); ++i) {
      const bool valid = places[i] >= 0 && (classes_ == 0 || places[i] < classes_);
      if (counts_[i] > 0 && !valid) missing.push_back(dataNames_[i]);
    }
    return missing;
  }

  bool isWhole(const Places& places) const { return unpairedIn(places).empty(); }

  bool agree(const Places& a, const Places& b) const {
    for (size_t i = 0; i < a.size(); ++i) {
      if (counts_[i] > 0 && a[i] != b[i]) return false;
    }
    return true;
  }

  Places inOrder(int32_t first = 0) const {
    Places places(dataNames_.size());
    std::iota(places.begin(), places.end(), first);
    return places;
  }

  // Where the numbers would put each class; empty if they say nothing.
  Places likelyPlaces() const {
    for (const KnownClasses& known : knownClasses()) {
      if (std::ssize(known.names) != classes_ || known.names.size() < imageNetClasses().size()) {
        continue;
      }
      if (Places places = matchNames(dataNames_, known.names); isWhole(places)) return places;
    }
    const bool ordered = dataset_.order != ClassOrder::kNone && std::ssize(dataNames_) == classes_;
    return ordered ? inOrder() : Places();
  }

  Reading byName() const {
    const Places likely = likelyPlaces();
    Places places = matchNames(dataNames_, names_, likely);
    const detect::Names missing = unpairedIn(places);
    if (missing.empty()) return {places, "by name"};
    // Lists of one data set differ in a few spellings. All others then stand in their places.
    const size_t others = std::ranges::count(places, kUnpaired);
    const auto inPlace = [](int32_t found, int32_t place) {
      return found == kUnpaired || found == place;
    };
    if (10 * others > places.size() || !std::ranges::equal(places, likely, inPlace)) {
      throw badInput("the model has no class named like {}, of the data's", firstFew(missing))
          .found(fmt::format("the model's are {}", firstFew(names_)))
          .hint(
              "--names gives the model other names, --classes scores only some of the data's, and "
              "--pair-by number ignores the names");
    }
    detect::Names pairs;
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] == kUnpaired && counts_[i] > 0) {
        pairs.push_back(dataNames_[i] + "' as '" + names_[likely[i]]);
      }
    }
    warnings_.push_back(
        fmt::format("all other names stand in the same order, so it takes {}", firstFew(pairs)));
    return {likely, "by name and order"};
  }

  void addKnownOrders(std::vector<Reading>& readings) const {
    for (const KnownClasses& known : knownClasses()) {
      if (std::ssize(known.names) != classes_) continue;
      const bool ordered =
          dataset_.order == ClassOrder::kNumbered && dataNames_.size() == known.names.size();
      readings.push_back({matchNames(dataNames_, known.names, ordered ? inOrder() : Places()),
                          fmt::format("by the order of {}", known.title)});
    }
  }

  void addNumberings(std::vector<Reading>& readings, bool forced) const {
    const ClassOrder order = dataset_.order;
    const int64_t count = std::ssize(dataNames_);
    if (order != ClassOrder::kNumbered && order != ClassOrder::kById &&
        areJustNumbers(dataNames_)) {
      Reading& numbers = readings.emplace_back(Places(), "by the numbers in their names");
      std::ranges::transform(dataNames_, std::back_inserter(numbers.places), numberInName);
    }
    const bool sorted = order == ClassOrder::kAlphabetical || order == ClassOrder::kNone;
    if ((count == classes_ && (order != ClassOrder::kNone || count == 1 || forced)) ||
        (order == ClassOrder::kNumbered && (classes_ == 0 || forced))) {
      readings.push_back({inOrder(), sorted ? "by alphabetical order" : "by number"});
    }
    if (order != ClassOrder::kById) return;
    // Roboflow puts a category without labels first.
    if (count == classes_ + 1 && dataset_.classes[0].id == 0) {
      readings.push_back({inOrder(-1), "by number"});
    }
    if (dataset_.classes.back().id + 1 == classes_ || forced) {
      Reading& ids = readings.emplace_back(Places(), "by category id");
      for (const DataClass& one : dataset_.classes) {
        ids.places.push_back(static_cast<int32_t>(std::clamp<int64_t>(one.id, kUnpaired, 1 << 20)));
      }
    }
  }

  Error noPairing() const {
    return badInput("nothing shows which class of the model is which class of the data")
        .found(fmt::format(
            "{} in the model, {}; {} in the data: {}",
            classes_ > 0 ? fmt::format("{} classes", classes_) : "an unknown number of classes",
            areJustNumbers(names_) ? "without names" : firstFew(names_), dataNames_.size(),
            firstFew(dataNames_)))
        .hint(areJustNumbers(dataNames_)
                  ? "give the data's classes names, or add --pair-by number"
                  : "give the model's classes with --names, or add --pair-by number");
  }

  const detect::Names& names_;
  int64_t classes_;
  const Dataset& dataset_;
  detect::Names dataNames_;
  std::vector<int64_t> counts_;
  Warnings& warnings_;
};

}  // namespace

Pairing pairClasses(const detect::Names& names, int64_t classes, const Dataset& dataset, PairBy by,
                    Warnings& warnings) {
  const Pairer pairer(names, classes, dataset, warnings);
  return pairer.invert(pairer.choose(by));
}

}  // namespace graft::eval
