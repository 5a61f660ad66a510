#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <utility>

namespace graft {

/// What Graft throws: where, what was found, what was expected and what to do.
class Error : public std::exception {
 public:
  enum class Kind : uint8_t {
    kBadInput,     ///< a file or an option cannot be used
    kCheckFailed,  ///< the result did not compute what the original does
  };

  explicit Error(std::string message, Kind kind = Kind::kBadInput)
      : kind_(kind), message_(std::move(message)), text_(message_) {}

  Error found(std::string text) && { return with(found_, "found:    ", std::move(text)); }
  Error expected(std::string text) && { return with(expected_, "expected: ", std::move(text)); }
  Error hint(std::string text) && { return with(hint_, "hint:     ", std::move(text)); }

  Kind kind() const { return kind_; }
  const std::string& message() const { return message_; }
  /// Each of these three may be empty.
  const std::string& found() const& { return found_; }
  const std::string& expected() const& { return expected_; }
  const std::string& hint() const& { return hint_; }

  /// The message, then a line for each other part.
  const char* what() const noexcept override { return text_.c_str(); }

 private:
  Error with(std::string& part, const char* label, std::string text) {
    text_.append("\n  ").append(label).append(text);
    part = std::move(text);
    return std::move(*this);
  }

  Kind kind_;
  std::string message_;
  std::string found_;
  std::string expected_;
  std::string hint_;
  std::string text_;
};

}  // namespace graft
