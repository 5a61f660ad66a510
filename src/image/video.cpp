#include "image/video.h"

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/paths.h"
#include "support/text.h"

namespace graft::image {
namespace {

namespace fs = std::filesystem;

constexpr std::array kVideos = {".mp4",  ".m4v", ".mov",  ".mkv",  ".webm", ".avi",   ".mpg",
                                ".mpeg", ".ts",  ".mts",  ".m2ts", ".wmv",  ".asf",   ".flv",
                                ".ogv",  ".3gp", ".h264", ".h265", ".hevc", ".mjpeg", ".y4m"};
// Playlists, such as HLS and concat, are left out: they would make ffmpeg open what they name.
constexpr const char* kContainers =
    "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,h264,hevc,mjpeg,yuv4mpegpipe";

// With the prefix, no name is taken for an option or a URL.
std::string addressOf(const fs::path& file) { return "file:" + absolutePath(file).string(); }

std::unique_ptr<ChildProcess> startFfmpeg(std::vector<std::string> words,
                                          ChildProcess::Stream stream) try {
  words.insert(words.begin(),
               {"ffmpeg", "-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info"});
  return std::make_unique<ChildProcess>(words, stream);
} catch (const std::system_error& error) {
  throw badInput("videos need the program ffmpeg on PATH, and it does not start: {}", error.what())
      .hint("install it, for example with `apt install ffmpeg` or `winget install ffmpeg`");
}

// A line starts with its source and its level, each in brackets. What follows may quote the file.
std::optional<std::string_view> messageOf(std::string_view line, std::string_view level) {
  for (size_t end = 0;
       line.starts_with('[') && (end = line.find("] ")) != std::string_view::npos;) {
    const bool matches = line.substr(1, end - 1) == level;
    line.remove_prefix(end + 2);
    if (matches) return line;
  }
  return std::nullopt;
}

// Empty if there is none. ffmpeg goes on after most damage, and still exits with 0.
std::string firstFault(const std::string& log) {
  for (const std::string_view line : splitAt(log, '\n')) {
    for (const char* level : {"error", "fatal"}) {
      if (const auto message = messageOf(line, level)) return std::string(*message);
    }
    const std::string warning = lowerCase(messageOf(line, "warning").value_or(""));
    if (warning.find("corrupt") != std::string::npos) return warning;
  }
  return "";
}

fs::path withFolders(fs::path folder) {
  fs::create_directories(folder);
  return folder;
}

}  // namespace

bool isVideoName(const fs::path& file) {
  return std::ranges::count(kVideos, extensionOf(file)) > 0;
}

// Each frame is stamped with its number, so that ffmpeg neither drops nor repeats any to keep a
// rate. A step is longer than any frame lasts, or the last frame would fill several.
VideoReader::VideoReader(const fs::path& file) : file_(file) {
  sizeOfFile(file);
  ffmpeg_ = naming(file.string(), [&] {
    return startFfmpeg({"-protocol_whitelist", "file", "-format_whitelist", kContainers, "-i",
                        addressOf(file), "-map", "0:V:0", "-vf", "setpts=N*1000/TB", "-r", "1/1000",
                        "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "pipe:1"},
                       ChildProcess::Stream::kFromOutput);
  });
}

std::optional<Image> VideoReader::next() {
  // "P6", the width and the height, and 255, on three lines.
  std::string header;
  for (uint8_t byte = 0; std::ranges::count(header, '\n') < 3 && ffmpeg_->read({&byte, 1});) {
    header += static_cast<char>(byte);
  }
  if (const std::vector<double> numbers = numbersIn(header); numbers.size() == 4) {
    Image frame(static_cast<int64_t>(numbers[1]), static_cast<int64_t>(numbers[2]));
    if (ffmpeg_->read({frame.pixel(0, 0), frame.view().stride * frame.height()})) {
      ++frames_;
      return frame;
    }
  }
  finish();
  return std::nullopt;
}

void VideoReader::finish() {
  const bool succeeded = ffmpeg_->finish();
  const std::string fault = firstFault(ffmpeg_->log());
  if (succeeded && fault.empty() && frames_ > 0) return;
  const std::string why = fault.empty() ? "" : "; ffmpeg says: " + fault;
  if (frames_ == 0) throw badInput("cannot decode {} as a video{}", file_.string(), why);
  throw badInput("{} is cut short or damaged, and gave {} frames{}", file_.string(), frames_, why);
}

double VideoReader::framesPerSecond() const {
  const std::string log = ffmpeg_->log();
  for (const std::string_view line : splitAt(log, '\n')) {
    const std::string_view message = trim(messageOf(line, "info").value_or(""));
    if (!message.starts_with("Stream #0") || message.find("Video:") == std::string::npos) continue;
    const size_t unit = std::min(message.find(" fps"), message.find(" tbr"));
    const std::vector<double> numbers = numbersIn(message.substr(0, unit));
    if (unit != std::string::npos && numbers.back() > 0) return numbers.back();
  }
  return 25;  // ffmpeg's own choice for a stream that does not say
}

// Players want 4:2:0 colour, and that needs even sides.
VideoWriter::VideoWriter(const fs::path& file, int width, int height, double framesPerSecond)
    : file_(destinationOf(file)),
      folder_(withFolders(file_.parent_path())),
      ffmpeg_(startFfmpeg(
          {"-f", "rawvideo", "-pix_fmt", "rgb24", "-s", fmt::format("{}x{}", width, height), "-r",
           fmt::format("{}", framesPerSecond), "-i", "pipe:0", "-vf",
           "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-q:v", "3",
           addressOf(folder_.path() / "video.mp4")},
          ChildProcess::Stream::kToInput)) {}

void VideoWriter::add(const Image& frame) {
  const ImageView view = frame.view();
  if (ffmpeg_->write({view.pixels, view.stride * view.height})) return;
  ffmpeg_->finish();
  fail();
}

void VideoWriter::finish() {
  if (!ffmpeg_->finish()) fail();
  fs::rename(folder_.path() / "video.mp4", file_);
}

void VideoWriter::fail() const {
  throw badInput("cannot write {}; ffmpeg says: {}", file_.string(), firstFault(ffmpeg_->log()));
}

}  // namespace graft::image
