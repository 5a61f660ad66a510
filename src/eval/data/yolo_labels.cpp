#include "eval/data/yolo_labels.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "eval/metrics/polygons.h"
#include "support/files.h"

namespace graft::eval {
namespace {

std::vector<std::string_view> wordsOf(std::string_view line, std::string_view separators) {
  std::vector<std::string_view> words;
  for (size_t start = line.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = std::min(line.find_first_of(separators, start), line.size());
    words.push_back(line.substr(start, end - start));
    start = line.find_first_not_of(separators, end);
  }
  return words;
}

// A comma parts numbers, unless something else does and it stands where their point would.
std::vector<double> numbersOfLine(std::string_view line) {
  std::vector<std::string_view> words = wordsOf(line, " \t;");
  const bool decimalComma =
      words.size() >= 5 && line.find('.') == std::string_view::npos &&
      std::ranges::none_of(words, [](std::string_view word) { return word.ends_with(','); });
  if (!decimalComma) words = wordsOf(line, " \t;,");
  std::vector<double> numbers;
  for (const std::string_view word : words) {
    std::string text(word);
    std::ranges::replace(text, ',', '.');
    const std::optional<double> number = parseNumber(text);
    if (!number) throw badInput("'{}' is not a number", word.substr(0, 40));
    numbers.push_back(*number);
  }
  return numbers;
}

void requireFractions(std::span<const double> numbers, double slack) {
  for (const double number : numbers) {
    if (number < -slack) throw badInput("{} is negative", number);
    if (number > 1 + slack) {
      throw badInput("{} is above 1: are these pixels?", number)
          .expected("fractions of the picture's width and height, from 0 to 1");
    }
  }
}

// Points of an object may lie some way outside the picture.
constexpr double kBoxSlack = 0.01;
constexpr double kPointSlack = 0.5;

std::vector<double> yoloKeypoints(std::span<const double> numbers, size_t each) {
  std::vector<double> points;
  for (size_t i = 0; i < numbers.size(); i += each) {
    const bool labelled = each == 3 ? numbers[i + 2] > 0 : numbers[i] >= 0 && numbers[i + 1] >= 0;
    if (labelled) requireFractions(numbers.subspan(i, 2), kPointSlack);
    points.insert(points.end(), {numbers[i], numbers[i + 1], labelled ? 1.0 : 0.0});
  }
  return points;
}

}  // namespace

Object YoloLabels::toObject(std::span<const double> numbers) const {
  const auto rest = numbers.subspan(std::min<size_t>(1, numbers.size()));
  const int64_t count = std::ssize(rest);
  const bool posed = keypoints_ > 0 && ((numbersEach_ != 2 && count == 4 + 3 * keypoints_) ||
                                        (numbersEach_ != 3 && count == 4 + 2 * keypoints_));
  if (!posed && (numbersEach_ > 0 || (count != 4 && (count < 6 || count % 2 != 0)))) {
    throw badInput("it has {} numbers", numbers.size())
        .expected(numbersEach_ > 0
                      ? fmt::format("{}: a class, a box, and the keypoints of kpt_shape",
                                    5 + keypoints_ * numbersEach_)
                      : "a class, then a box's centre and size or a polygon's corners; keypoints "
                        "need kpt_shape in the data.yaml");
  }
  constexpr int64_t kMostClasses = 1 << 20;
  const int64_t classes = classes_ > 0 ? classes_ : kMostClasses;
  if (numbers[0] < 0 || numbers[0] >= static_cast<double>(classes) ||
      numbers[0] != std::floor(numbers[0])) {
    throw badInput("the class {} is out of range", numbers[0])
        .expected(fmt::format("an integer from 0 to {}", classes - 1));
  }
  Object object{.classIndex = static_cast<int32_t>(numbers[0])};
  if (!posed && count > 4) {
    requireFractions(rest, kPointSlack);
    const Polygon polygon(rest.begin(), rest.end());
    object.box = boundsOf(polygon, 2);
    object.outline = std::make_shared<Outline>(Outline{.polygons = {polygon}});
    return object;
  }
  requireFractions(rest.first(2), kBoxSlack);
  requireFractions(rest.subspan(2, 2), kBoxSlack);
  if (rest[2] < 0 || rest[3] < 0) throw badInput("the box has a negative width or height");
  object.box = {rest[0] - rest[2] / 2, rest[1] - rest[3] / 2, rest[2], rest[3]};
  if (posed) {
    object.outline = std::make_shared<Outline>(
        Outline{.keypoints = yoloKeypoints(rest.subspan(4), (count - 4) / keypoints_)});
  }
  return object;
}

Objects YoloLabels::read(const std::filesystem::path& file) {
  const std::string text = readText(file, kLargestLabelFile);
  Objects objects;
  std::set<std::vector<double>> seen;
  size_t number = 0;
  const auto place = [&] { return fmt::format("{}, line {}", file.string(), number); };
  for (const std::string_view line : linesOf(text)) {
    ++number;
    if (line.starts_with('#')) continue;
    naming(place(), [&] {
      const std::vector<double> numbers = numbersOfLine(line);
      if (numbers.empty()) return;
      Object object = toObject(numbers);
      if (object.box[2] == 0 || object.box[3] == 0) empty_.add(place);
      if (seen.insert(numbers).second) {
        objects.push_back(std::move(object));
      } else {
        repeated_.add(place);
      }
    });
  }
  return objects;
}

void YoloLabels::report(Warnings& warnings) const {
  repeated_.report("repeated labels, which count once, as in Ultralytics", warnings);
  empty_.report("boxes that are empty, which no model can find", warnings);
}

}  // namespace graft::eval
