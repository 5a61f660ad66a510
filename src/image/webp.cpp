#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "image/codecs.h"
#include "support/error.h"

namespace graft::image {

Stored decodeWebp(std::string_view bytes) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) {
    throw badInput("its WebP header is damaged");
  }
  if (features.has_animation != 0) throw badInput("it is an animation, not one picture");
  Stored stored{Image(features.width, features.height), ""};
  const size_t stride = stored.image.view().stride;
  if (WebPDecodeRGBInto(data.bytes, data.size, stored.image.pixel(0, 0), stride * features.height,
                        static_cast<int>(stride)) == nullptr) {
    throw badInput("it is damaged or cut short");
  }
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data),
                                                                        WebPDemuxDelete);
  if (WebPChunkIterator exif{}; chunks && WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    stored.exif.assign(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
    if (stored.exif.starts_with("Exif")) stored.exif.erase(0, 6);  // JPEG's prefix
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return stored;
}

}  // namespace graft::image
