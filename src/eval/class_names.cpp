#include "eval/class_names.h"

#include <algorithm>
#include <array>
#include <map>

#include "eval/known_classes.h"
#include "support/text.h"

namespace graft::eval {
namespace {

constexpr size_t kSynsetLength = 9;

bool isDigit(char c) { return c >= '0' && c <= '9'; }

std::string bareWords(std::string_view text) {
  // VOC and Darknet spell some of COCO's classes in their own way.
  static const std::map<std::string, std::string> kSynonyms = {
      {"aeroplane", "airplane"}, {"motorbike", "motorcycle"}, {"sofa", "couch"},
      {"tvmonitor", "tv"},       {"hairdryer", "hairdrier"},  {"doughnut", "donut"}};
  std::string words = lowerCase(text);
  std::erase_if(words, [](char c) {
    return std::string_view(" \t_-/.,'()").find(c) != std::string_view::npos;
  });
  const auto synonym = kSynonyms.find(words);
  return synonym == kSynonyms.end() ? words : synonym->second;
}

// The forms of a name, from the surest to the loosest.
struct NameKeys {
  explicit NameKeys(std::string_view name) {
    if (name.size() >= kSynsetLength && name[0] == 'n' &&
        std::ranges::all_of(name.substr(1, kSynsetLength - 1), isDigit)) {
      synset = name.substr(0, kSynsetLength);
      name.remove_prefix(kSynsetLength);
      const auto known = std::ranges::lower_bound(imageNetClasses(), synset);
      if (known != imageNetClasses().end() && known->starts_with(synset)) {
        words.push_back(bareWords(known->substr(kSynsetLength)));
      }
    } else {
      text = name;
    }
    words.push_back(bareWords(name));
    // WordNet lists several words for one thing, the usual one first.
    const std::vector<std::string_view> parts = splitAt(name, ',');
    words.push_back(bareWords(parts[0]));
    std::ranges::transform(parts, std::back_inserter(aliases), bareWords);
  }

  std::string synset, text;
  std::vector<std::string> words, aliases;
};

class NameIndex {
 public:
  explicit NameIndex(std::span<const std::string> names) {
    for (const std::string& name : names) {
      const auto place = static_cast<int32_t>(synsets_.size());
      const NameKeys keys(name);
      synsets_.push_back(keys.synset);
      for (size_t level = 0; level < kLevels; ++level) {
        for (const std::string& key : keysAt(keys, level)) {
          if (!key.empty()) places_[level][key].push_back(place);
        }
      }
    }
  }

  int32_t find(const NameKeys& keys, int32_t likely) const {
    for (size_t level = 0; level < kLevels; ++level) {
      std::vector<int32_t> found;
      for (const std::string& key : keysAt(keys, std::min<size_t>(level, 2))) {
        const auto entry = places_[level].find(key);
        if (entry != places_[level].end()) {
          found.insert(found.end(), entry->second.begin(), entry->second.end());
        }
      }
      // Two synsets are two things, even under one name.
      std::erase_if(found, [&](int32_t place) {
        return !keys.synset.empty() && !synsets_[place].empty() && synsets_[place] != keys.synset;
      });
      if (found.empty()) continue;
      if (std::ranges::count(found, likely) > 0) return likely;
      return std::ranges::count(found, found[0]) == std::ssize(found) ? found[0] : kUnpaired;
    }
    return kUnpaired;
  }

 private:
  static constexpr size_t kLevels = 4;

  static std::vector<std::string> keysAt(const NameKeys& keys, size_t level) {
    if (level < 2) return {level == 0 ? keys.synset : keys.text};
    return level == 2 ? keys.words : keys.aliases;
  }

  std::vector<std::string> synsets_;
  std::array<std::map<std::string, std::vector<int32_t>>, kLevels> places_;
};

}  // namespace

std::vector<int32_t> matchNames(std::span<const std::string> wanted,
                                std::span<const std::string> among,
                                std::span<const int32_t> likely) {
  const NameIndex index(among);
  std::vector<int32_t> places;
  std::map<int32_t, int> claims;
  for (size_t i = 0; i < wanted.size(); ++i) {
    places.push_back(index.find(NameKeys(wanted[i]), likely.empty() ? kUnpaired : likely[i]));
    ++claims[places.back()];
  }
  std::ranges::replace_if(places, [&](int32_t place) { return claims[place] > 1; }, kUnpaired);
  return places;
}

int32_t numberInName(const std::string& name) {
  const std::string words = bareWords(name);
  const std::string prefix(words.begin(), std::ranges::find_if(words, isDigit));
  int64_t number = 0;
  const bool plain = (prefix.empty() || prefix == "class" || prefix == "label") &&
                     parseInteger(words.substr(prefix.size()), number) && number <= INT32_MAX &&
                     name.ends_with(words.substr(prefix.size()));
  return plain ? static_cast<int32_t>(number) : kUnpaired;
}

}  // namespace graft::eval
