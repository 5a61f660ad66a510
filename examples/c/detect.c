/* Prints the objects in a picture: detect MODEL PICTURE */
#include <graft/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: detect MODEL PICTURE\n");
    return 2;
  }
  graft_detector_options options;
  graft_detector_options_init(&options, sizeof options);
  options.confidence = 0.5F;

  graft_detector* detector = NULL;
  graft_image* image = NULL; /* or describe pixels of your own in a graft_image */
  graft_detections* found = NULL;
  graft_error* error = NULL;
  graft_status status = graft_detector_open(argv[1], &options, &detector, &error);
  if (status == GRAFT_OK) status = graft_image_read(argv[2], &image, &error);
  if (status == GRAFT_OK) status = graft_detector_run(detector, image, 1, &found, &error);
  if (status != GRAFT_OK) fprintf(stderr, "error: %s\n", graft_error_message(error));

  for (int32_t i = 0; graft_detector_warning(detector, i) != NULL; ++i) {
    fprintf(stderr, "warning: %s\n", graft_detector_warning(detector, i));
  }
  for (int32_t i = 0; i < graft_detections_count(found); ++i) {
    const graft_detection* one = graft_detections_get(found, i);
    printf("%.2f [%.0f, %.0f, %.0f, %.0f] %s\n", one->score, one->box[0], one->box[1], one->box[2],
           one->box[3], one->name);
  }

  graft_error_free(error);
  graft_detections_free(found);
  graft_image_free(image);
  graft_detector_free(detector);
  return status;
}
