#include "graft/ocr.h"

#include "c_api/images.h"
#include "c_api/status.h"
#include "c_api/values.h"

using namespace graft::c_api;

namespace {

graft_ocr_options ocrDefaults() {
  const graft::OcrOptions usual;
  return {.confidence = usual.confidence, .max_side = usual.maxSide};
}

}  // namespace

struct graft_ocr {
  graft::Ocr ocr;
  std::vector<std::string> warnings = validUtf8(ocr.warnings());
};

struct graft_text_lines {
  explicit graft_text_lines(std::vector<graft::TextLine> read) : lines(std::move(read)) {
    for (graft::TextLine& line : lines) {
      line.text = validUtf8(line.text);
      const auto& [a, b, c, d] = line.polygon;
      views.push_back(
          {{a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]}, line.text.c_str(), line.score});
    }
  }

  std::vector<graft::TextLine> lines;
  std::vector<graft_text_line> views;  // of `lines`
};

void graft_ocr_options_init(graft_ocr_options* options, uint32_t size) {
  initOptions(options, size, ocrDefaults());
}

graft_status graft_ocr_open(const char* detector, const char* recogniser,
                            const graft_ocr_options* options, graft_ocr** ocr,
                            graft_error** error) {
  return guarded(error, [&] {
    graft_ocr*& result = cleared(ocr, "ocr");
    const auto given = readOptions(options, ocrDefaults(), "graft_ocr_options");
    const graft::OcrModels models{.detector = requiredPath(detector, "detector"),
                                  .recogniser = requiredPath(recogniser, "recogniser"),
                                  .classifier = optionalPath(given.classifier),
                                  .dictionary = optionalPath(given.dictionary)};
    result = new graft_ocr{graft::Ocr(models, {.confidence = given.confidence,
                                               .maxSide = given.max_side,
                                               .threads = given.threads,
                                               .ort = optionalPath(given.ort),
                                               .provider = providerOf(given.provider)})};
  });
}

void graft_ocr_free(graft_ocr* ocr) { delete ocr; }

const char* graft_ocr_warning(const graft_ocr* ocr, int32_t index) {
  return ocr == nullptr ? nullptr : textAt(ocr->warnings, index);
}

graft_status graft_ocr_run(const graft_ocr* ocr, const graft_image* images, int32_t count,
                           graft_text_lines** results, graft_error** error) {
  return guarded(error, [&] {
    const ResultArray array(results, count);
    const graft::Ocr& opened = required(ocr, "ocr").ocr;
    std::vector<std::vector<graft::TextLine>> pages;
    for (const graft_image& given : checkedImages(images, count)) {
      graft::image::Image copy;
      pages.push_back(opened.read(asRgb(given, copy)));
    }
    array.store(std::move(pages));
  });
}

int32_t graft_text_lines_count(const graft_text_lines* lines) {
  return lines == nullptr ? 0 : static_cast<int32_t>(lines->views.size());
}

const graft_text_line* graft_text_lines_get(const graft_text_lines* lines, int32_t index) {
  return lines == nullptr ? nullptr : elementAt(lines->views, index);
}

void graft_text_lines_free(graft_text_lines* lines) { delete lines; }
