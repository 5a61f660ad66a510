// Video files, through the user's `ffmpeg` program.
#pragma once

#include <optional>

#include "image/image.h"
#include "support/child_process.h"
#include "support/files.h"

namespace graft::image {

/// By its extension.
bool isVideoName(const std::filesystem::path& file);

class VideoReader {
 public:
  explicit VideoReader(const std::filesystem::path& file);

  /// The next frame, upright; nothing after the last. In place of that, it throws if the file was
  /// damaged or cut short.
  std::optional<Image> next();
  /// Their mean. It is known once a frame has been read.
  double framesPerSecond() const;

 private:
  void finish();

  std::filesystem::path file_;
  std::unique_ptr<ChildProcess> ffmpeg_;
  int64_t frames_ = 0;
};

/// An MP4 file without sound. It appears when it is finished.
class VideoWriter {
 public:
  VideoWriter(const std::filesystem::path& file, int width, int height, double framesPerSecond);

  /// It has the size of the video.
  void add(const Image& frame);
  void finish();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path file_;
  TemporaryFolder folder_;
  std::unique_ptr<ChildProcess> ffmpeg_;
};

}  // namespace graft::image
