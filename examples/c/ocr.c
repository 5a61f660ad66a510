/* Prints the lines of text in a picture: ocr DETECTOR RECOGNISER PICTURE */
#include <graft/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: ocr DETECTOR RECOGNISER PICTURE\n");
    return 2;
  }
  graft_ocr* ocr = NULL;
  graft_image* image = NULL; /* or describe pixels of your own in a graft_image */
  graft_text_lines* lines = NULL;
  graft_error* error = NULL;
  graft_status status = graft_ocr_open(argv[1], argv[2], NULL, &ocr, &error);
  if (status == GRAFT_OK) status = graft_image_read(argv[3], &image, &error);
  if (status == GRAFT_OK) status = graft_ocr_run(ocr, image, 1, &lines, &error);
  if (status != GRAFT_OK) fprintf(stderr, "error: %s\n", graft_error_message(error));

  for (int32_t i = 0; graft_ocr_warning(ocr, i) != NULL; ++i) {
    fprintf(stderr, "warning: %s\n", graft_ocr_warning(ocr, i));
  }
  for (int32_t i = 0; i < graft_text_lines_count(lines); ++i) {
    const graft_text_line* line = graft_text_lines_get(lines, i);
    printf("%.2f [%.0f", line->score, line->polygon[0]);
    for (int k = 1; k < 8; ++k) printf(", %.0f", line->polygon[k]);
    printf("] %s\n", line->text);
  }

  graft_error_free(error);
  graft_text_lines_free(lines);
  graft_image_free(image);
  graft_ocr_free(ocr);
  return status;
}
