/* Speaks phoneme ids with a packaged Piper voice, and writes float32 samples as they arrive.
 *
 *   speak DIR 1 0 20 0 59 0 24 0 27 0 2 | aplay -f FLOAT_LE -r 22050
 */
#include <stdio.h>
#include <stdlib.h>
#include <wavefold/runtime_c.h>

enum { kMostIds = 4096 };

/* Writes one piece of audio. Returning 0 cancels the remaining pieces. */
static int play(void* file, wavefold_tensors piece) {
  const wavefold_tensor* audio = &piece.items[0];
  return fwrite(audio->data, 1, audio->bytes, file) == audio->bytes;
}

int main(int count, char** words) {
  static int64_t ids[kMostIds];
  const int64_t length = count - 2;
  if (length < 1 || length > kMostIds) {
    fputs("usage: speak DIR PHONEME_ID...\n", stderr);
    return 2;
  }
  for (int i = 0; i < length; ++i) ids[i] = strtoll(words[i + 2], NULL, 10);

  const float scales[] = {0.667F, 1, 0.8F};
  const int64_t one = 1;
  const int64_t three = 3;
  const int64_t row[] = {1, length};
  const wavefold_tensor inputs[] = {
      {"input", WAVEFOLD_INT64, row, 2, ids, length * sizeof ids[0]},
      {"input_lengths", WAVEFOLD_INT64, &one, 1, &length, sizeof length},
      {"scales", WAVEFOLD_FLOAT32, &three, 1, scales, sizeof scales},
  };
  /* On a Snapdragon, give "npu", and add "qnn_plugin" and "cache_folder". */
  const wavefold_option options[] = {{"device", "cpu"}, {NULL, NULL}};

  wavefold_package* voice = NULL;
  wavefold_status status = wavefold_package_open(words[1], options, &voice);
  if (status == WAVEFOLD_OK) status = wavefold_package_generate(voice, inputs, 3, play, stdout);
  if (status != WAVEFOLD_OK) fprintf(stderr, "speak: %s\n", wavefold_message());
  wavefold_package_close(voice);
  return status == WAVEFOLD_OK ? 0 : 2;
}
