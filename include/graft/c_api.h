/* Graft's detectors and OCR for C99, and for any language that can call C. See docs/c-api.md.
 *
 * Errors   A function that returns a graft_status takes `error` last. On failure it sets *error to
 *          an object that the caller frees, and on success to NULL. Pass NULL if the status is
 *          enough. The other functions cannot fail: for NULL or an index out of range they return
 *          0 or NULL, or do nothing.
 * Memory   What a function stores through a `T**` is the caller's, to free with `T_free`; after a
 *          failure it is NULL. A `const` pointer that a function returns lasts as long as the
 *          object that it came from. Graft keeps no pointer that it was given. Results do not
 *          depend on their detector or OCR pipeline, and may outlive it.
 * Threads  Any thread may call any function, and threads may share any object. Only freeing an
 *          object must wait until its other uses have ended.
 * Text     Strings are UTF-8 and end in a zero byte, paths on Windows too.
 * Growth   Later releases add functions and constants, and add fields at the end of the options,
 *          graft_detection and graft_text_line. A program needs no new build for them.
 */
#ifndef GRAFT_C_API_H
#define GRAFT_C_API_H

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The library's version, like "0.1.0". */
const char* graft_version(void);

/* Errors */

typedef int32_t graft_status;
enum {
  GRAFT_OK = 0,
  /** A model that Graft rewrote did not compute what the original does. */
  GRAFT_CHECK_FAILED = 1,
  /** An argument, an option or a file cannot be used. */
  GRAFT_BAD_INPUT = 2,
  GRAFT_OUT_OF_MEMORY = 3,
  /** Anything else, such as a thread that could not be started. */
  GRAFT_OTHER_ERROR = 4
};

typedef struct graft_error graft_error;

/** The cause. Further lines may say what was found, what was expected and what to do. */
const char* graft_error_message(const graft_error* error);
void graft_error_free(graft_error* error);

/* Images */

/** The order of a pixel's bytes in memory. Alpha is ignored. */
typedef int32_t graft_pixel_format;
enum {
  GRAFT_PIXEL_RGB = 1,
  GRAFT_PIXEL_BGR = 2,
  GRAFT_PIXEL_RGBA = 3,
  GRAFT_PIXEL_BGRA = 4,
  GRAFT_PIXEL_GRAY = 5
};

/** Describes pixels with 8 bits per channel, at most 2^28 of them. They need no alignment. */
typedef struct graft_image {
  /** The first pixel of the top row. */
  const uint8_t* pixels;
  int32_t width;
  int32_t height;
  /** Bytes from one row to the row below it; negative in a bottom-up bitmap. */
  int32_t stride;
  graft_pixel_format format;
} graft_image;

/** Decodes a JPEG, PNG, WebP, TIFF or BMP file to RGB, turned upright as its EXIF data says. */
graft_status graft_image_read(const char* path, graft_image** image, graft_error** error);
/** Only for an image from graft_image_read. */
void graft_image_free(graft_image* image);

/* ONNX Runtime */

/** An execution provider. One that does not load is an error. */
typedef int32_t graft_provider;
enum {
  /** The CPU, but TensorRT for the engines that were compiled for it. */
  GRAFT_PROVIDER_DEFAULT = 0,
  GRAFT_PROVIDER_CPU = 1,
  GRAFT_PROVIDER_CUDA = 2,
  GRAFT_PROVIDER_TENSORRT = 3,
  GRAFT_PROVIDER_ROCM = 4,
  GRAFT_PROVIDER_MIGRAPHX = 5
};

/** Lets the models that this process opens from now on use the custom ops of a library. */
graft_status graft_load_op_library(const char* path, graft_error** error);

/* Detection, segmentation, pose, oriented boxes and classification */

typedef int32_t graft_task;
enum {
  GRAFT_TASK_DETECT = 1,
  GRAFT_TASK_SEGMENT = 2,
  GRAFT_TASK_POSE = 3,
  GRAFT_TASK_OBB = 4,
  GRAFT_TASK_CLASSIFY = 5,
  GRAFT_TASK_SEMANTIC = 6
};

typedef struct graft_detector_options {
  /** Set by graft_detector_options_init. */
  uint32_t struct_size;
  /** Threads for inference; 0 for one per core. */
  int32_t threads;
  graft_provider provider;
  /** A detection scores above this. -1, the default, is the model's own threshold, or else 0.25. */
  float confidence;
  /** Images per run of a model with a dynamic batch; 0 for the default. */
  int32_t batch;
  /** Larger images are also searched in overlapping tiles of this many pixels; 0 for none. */
  int32_t tile;
  /** ONNX Runtime's library or folder; NULL for ONNXRUNTIME_DIR or the one that Graft ships. */
  const char* ort;
  /** A pre-processing's name or configuration file; NULL for what the model says. */
  const char* preprocess;
} graft_detector_options;

/** Sets every field to its default. `size` is sizeof *options. */
void graft_detector_options_init(graft_detector_options* options, uint32_t size);

typedef struct graft_keypoint {
  float x, y;
  /** 1 if the model gives none. */
  float score;
} graft_keypoint;

typedef struct graft_rotated_box {
  /** The centre and the size. */
  float x, y, width, height;
  /** In radians, clockwise. */
  float angle;
} graft_rotated_box;

/** An object's pixels in COCO's run-length code: going down each column from the left, the runs are
 * in turn outside and inside the object, and the first is outside. It has the size of the image. */
typedef struct graft_mask {
  const uint32_t* runs;
  int32_t run_count;
  int32_t width;
  int32_t height;
} graft_mask;

/** Writes width * height bytes, row by row: 255 inside the object and 0 outside. `size` is the
 * number of bytes that `pixels` has room for. */
graft_status graft_mask_decode(const graft_mask* mask, uint8_t* pixels, int64_t size,
                               graft_error** error);

/** Coordinates are in pixels of the image. What the model's task does not give is NULL. A
 * classifier gives its five best classes, each with the whole image as its box. Semantic
 * segmentation gives one detection for each class that occurs, with its mask. */
typedef struct graft_detection {
  /** x1, y1, x2, y2, inside the image. With a rotated box, these are its bounds. */
  float box[4];
  float score;
  int32_t class_id;
  /** The class's name, or its number if the model has no names. */
  const char* name;
  const graft_rotated_box* rotated_box;
  const graft_mask* mask;
  /** For the foreground of a matting model: the opacity of each of the image's pixels, by rows. */
  const uint8_t* alpha;
  const graft_keypoint* keypoints;
  int32_t keypoint_count;
} graft_detection;

typedef struct graft_detector graft_detector;
/** The detections of one image, best first. */
typedef struct graft_detections graft_detections;

/** `model` is an ONNX file or a Paddle folder, with NMS inside or a head that Graft recognises.
 * `options` may be NULL for the defaults. */
graft_status graft_detector_open(const char* model, const graft_detector_options* options,
                                 graft_detector** detector, graft_error** error);
void graft_detector_free(graft_detector* detector);

graft_task graft_detector_task(const graft_detector* detector);
/** How images are prepared, and what says so, in words. */
const char* graft_detector_preprocessing(const graft_detector* detector);
/** What had to be assumed about the model. Count up from 0 until it returns NULL. */
const char* graft_detector_warning(const graft_detector* detector, int32_t index);

/** `images` and `results` are arrays of `count` elements, at least one. The images may differ in
 * size and format. If one fails, no result is made. */
graft_status graft_detector_run(const graft_detector* detector, const graft_image* images,
                                int32_t count, graft_detections** results, graft_error** error);

int32_t graft_detections_count(const graft_detections* detections);
const graft_detection* graft_detections_get(const graft_detections* detections, int32_t index);
void graft_detections_free(graft_detections* detections);

/* OCR */

typedef struct graft_ocr_options {
  /** Set by graft_ocr_options_init. */
  uint32_t struct_size;
  /** Threads for inference; 0 for one per core. */
  int32_t threads;
  graft_provider provider;
  /** Lines that score below this are left out; 0.5 by default. */
  float confidence;
  /** To find the lines, an image is reduced to this on its longer side; 2000 by default. */
  int32_t max_side;
  /** ONNX Runtime's library or folder; NULL for ONNXRUNTIME_DIR or the one that Graft ships. */
  const char* ort;
  /** The model that tells which lines are upside down; NULL for none. */
  const char* classifier;
  /** The recogniser's characters, one on each line, or its inference.yml; NULL for its own. */
  const char* dictionary;
} graft_ocr_options;

/** Sets every field to its default. `size` is sizeof *options. */
void graft_ocr_options_init(graft_ocr_options* options, uint32_t size);

typedef struct graft_text_line {
  /** x and y of the text's top left corner, and of the other three clockwise, inside the image. */
  float polygon[8];
  const char* text;
  /** The mean probability of its characters. */
  float score;
} graft_text_line;

typedef struct graft_ocr graft_ocr;
/** The lines of one image, in reading order. */
typedef struct graft_text_lines graft_text_lines;

/** `detector` and `recogniser` are PP-OCR's models, each an ONNX file or a Paddle folder. `options`
 * may be NULL for the defaults. */
graft_status graft_ocr_open(const char* detector, const char* recogniser,
                            const graft_ocr_options* options, graft_ocr** ocr, graft_error** error);
void graft_ocr_free(graft_ocr* ocr);

/** What had to be assumed about the models. Count up from 0 until it returns NULL. */
const char* graft_ocr_warning(const graft_ocr* ocr, int32_t index);

/** Takes its arrays as graft_detector_run does. */
graft_status graft_ocr_run(const graft_ocr* ocr, const graft_image* images, int32_t count,
                           graft_text_lines** results, graft_error** error);

int32_t graft_text_lines_count(const graft_text_lines* lines);
const graft_text_line* graft_text_lines_get(const graft_text_lines* lines, int32_t index);
void graft_text_lines_free(graft_text_lines* lines);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif
