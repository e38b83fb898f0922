/* Drives the C API for tests/python/running/test_apps.py. Driver.java takes the same words.
 *
 *   c_driver check|run|generate|cancel|push folder|memory|reader PATH WORD...
 *
 * A word is an option KEY=VALUE, a file in memory @NAME, or an input +NAME,TYPE,SIZE,... whose
 * bytes are in NAME.raw. The first output goes to out.raw, piece after piece.
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): it declares dladdr. */
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wavefold/runtime_c.h"

enum { kMost = 32, kLongestPush = 7, kLongestPath = 4096 };

static wavefold_option options[kMost];
static wavefold_file files[kMost];
static wavefold_tensor inputs[kMost];
static int64_t shapes[kMost][kMost];
static size_t file_count, input_count;
static const char* folder = ".";
static FILE* out;
static int files_held;

/* Weak, since ASan defines this function and the build for aarch64 has no ASan. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(void (*)(const void*, size_t),
                                                                    void (*)(const void*));
static __thread int is_counting;
static int allocations;

/* Counts an allocation if wavefold's library is nearer to it on the stack than ONNX Runtime's. */
static void note_allocation(const void* memory, size_t bytes) {
  (void)memory, (void)bytes;
  if (!is_counting) return;
  is_counting = 0;
  void* frames[kMost];
  const int depth = backtrace(frames, kMost);
  Dl_info place;
  for (int i = 0; i < depth && dladdr(frames[i], &place); ++i) {
    if (strstr(place.dli_fname, "libonnxruntime.")) break;
    if (!strstr(place.dli_fname, "libwavefold_c.")) continue;
    ++allocations;
    break;
  }
  is_counting = 1;
}

static void ignore_free(const void* memory) { (void)memory; }

static int read_file(void* context, wavefold_file* file) {
  char path[kLongestPath];
  snprintf(path, sizeof path, "%s/%s", (const char*)context, file->name);
  FILE* stream = fopen(path, "rb");
  if (!stream) return 1;
  fseek(stream, 0, SEEK_END);
  file->bytes = (size_t)ftell(stream);
  fseek(stream, 0, SEEK_SET);
  file->data = file->handle = malloc(file->bytes);
  file->bytes = fread(file->handle, 1, file->bytes, stream);
  ++files_held;
  return fclose(stream);
}

static void release_file(void* context, const wavefold_file* file) {
  (void)context;
  --files_held;
  free(file->handle);
}

static void take_input(char* word) {
  wavefold_tensor* input = &inputs[input_count];
  input->name = strtok(word, ",");
  input->type = (int32_t)strtol(strtok(NULL, ","), NULL, 10);
  input->shape = shapes[input_count];
  for (const char* size = strtok(NULL, ","); size; size = strtok(NULL, ",")) {
    shapes[input_count][input->rank++] = strtol(size, NULL, 10);
  }
  char name[kLongestPath];
  snprintf(name, sizeof name, "%s.raw", input->name);
  wavefold_file file = {name, NULL, 0, NULL};
  read_file(".", &file);
  input->data = file.data;
  input->bytes = file.bytes;
  ++input_count;
}

static int write_piece(void* goes_on, wavefold_tensors piece) {
  if (piece.items[0].bytes > 0) fwrite(piece.items[0].data, 1, piece.items[0].bytes, out);
  return goes_on != NULL;
}

static void print_report(wavefold_report report) {
  for (size_t i = 0; i < report.part_count; ++i) {
    const wavefold_part_report* part = &report.parts[i];
    if (part->calls > 0) printf("part %s %s %d\n", part->file, part->ran_on, (int)part->calls);
  }
  for (size_t i = 0; i < report.notice_count; ++i) printf("notice %s\n", report.notices[i]);
  if (report.fallback_reason) printf("fallback %s\n", report.fallback_reason);
}

static wavefold_status use_package(const char* task, const char* how) {
  const wavefold_reader reader = {(void*)folder, read_file, release_file};
  wavefold_package* package = NULL;
  wavefold_status status = *how == 'f' ? wavefold_package_open(folder, options, &package)
                           : *how == 'r'
                               ? wavefold_package_open_reader(&reader, options, &package)
                               : wavefold_package_open_memory(files, file_count, options, &package);
  if (status != WAVEFOLD_OK) return status;
  printf("rate %d\n", (int)wavefold_package_sample_rate(package));
  printf("first %s\n", wavefold_package_inputs(package).items[0].name);
  if (strcmp(task, "run") == 0) {
    wavefold_tensors outputs;
    status = wavefold_package_run(package, inputs, input_count, &outputs);
    if (status == WAVEFOLD_OK) write_piece(NULL, outputs);
  } else {
    void* goes_on = strcmp(task, "cancel") == 0 ? NULL : package;
    status = wavefold_package_generate(package, inputs, input_count, write_piece, goes_on);
  }
  wavefold_report report;
  if (wavefold_package_report(package, &report) == WAVEFOLD_OK) print_report(report);
  wavefold_package_close(package);
  return status;
}

/* The first input is a float32 signal along its last axis. It goes in pushes of changing sizes. */
static wavefold_status push_all(wavefold_stream* stream) {
  const wavefold_tensor whole = inputs[0];
  int64_t* size = &shapes[0][whole.rank - 1];
  const int64_t length = *size;
  const size_t rows = whole.bytes / sizeof(float) / length;
  float* some = malloc(rows * kLongestPush * sizeof(float));
  wavefold_status status = WAVEFOLD_OK;
  wavefold_tensors outputs;
  for (int64_t at = 0, turn = 0; at < length && status == WAVEFOLD_OK; at += *size, ++turn) {
    *size = kLongestPush - turn * 3 % (kLongestPush + 1);
    if (*size > length - at) *size = length - at;
    for (size_t row = 0; row < rows; ++row) {
      memcpy(some + row * *size, (const float*)whole.data + row * length + at,
             *size * sizeof(float));
    }
    inputs[0].data = some;
    inputs[0].bytes = rows * *size * sizeof(float);
    is_counting = 1;
    status = wavefold_stream_push(stream, inputs, turn % 2 == 0 ? input_count : 1, &outputs);
    is_counting = 0;
    if (status == WAVEFOLD_OK) write_piece(NULL, outputs);
    if (turn == 0) printf("cold_allocations %d\n", allocations), allocations = 0;
  }
  printf("warm_allocations %d\n", allocations);
  inputs[0] = whole;
  free(some);
  if (status == WAVEFOLD_OK) status = wavefold_stream_flush(stream, &outputs);
  if (status == WAVEFOLD_OK) write_piece(NULL, outputs);
  return status;
}

static wavefold_status use_stream(const char* path, const char* how) {
  const wavefold_reader reader = {".", read_file, release_file};
  wavefold_stream* stream = NULL;
  wavefold_status status = *how == 'f' ? wavefold_stream_open(path, options, &stream)
                           : *how == 'r'
                               ? wavefold_stream_open_reader(path, &reader, options, &stream)
                               : wavefold_stream_open_memory(files, file_count, options, &stream);
  if (status != WAVEFOLD_OK) return status;
  printf("step %d %d\n", (int)wavefold_stream_step(stream), (int)wavefold_stream_delay(stream));
  if (__sanitizer_install_malloc_and_free_hooks) {
    __sanitizer_install_malloc_and_free_hooks(note_allocation, ignore_free);
  }
  status = wavefold_stream_reset(stream);
  if (status == WAVEFOLD_OK) status = push_all(stream);
  wavefold_report report;
  if (wavefold_stream_report(stream, &report) == WAVEFOLD_OK) print_report(report);
  wavefold_stream_close(stream);
  return status;
}

/* A null where a pointer is needed is an error, and not a crash. */
static int refuses_nulls(void) {
  wavefold_package* package = NULL;
  wavefold_tensors outputs;
  wavefold_package_close(NULL);
  return wavefold_package_open(NULL, NULL, &package) == WAVEFOLD_BAD_INPUT &&
         wavefold_package_open(".", NULL, NULL) == WAVEFOLD_BAD_INPUT &&
         wavefold_package_open_reader(NULL, NULL, &package) == WAVEFOLD_BAD_INPUT &&
         wavefold_package_run(NULL, NULL, 0, &outputs) == WAVEFOLD_BAD_INPUT &&
         wavefold_stream_push(NULL, NULL, 1, &outputs) == WAVEFOLD_BAD_INPUT;
}

int main(int count, char** words) {
  if (count < 4 || count > kMost || !refuses_nulls()) return 2;
  const int is_stream = strcmp(words[1], "push") == 0;
  if (!is_stream) folder = words[3];
  for (int i = 4, option = 0; i < count; ++i) {
    if (words[i][0] == '+') {
      take_input(words[i] + 1);
    } else if (words[i][0] == '@') {
      files[file_count].name = words[i] + 1;
      read_file((void*)folder, &files[file_count++]);
    } else {
      options[option].key = strtok(words[i], "=");
      options[option++].value = strtok(NULL, "");
    }
  }
  const int own_files = files_held;
  out = fopen("out.raw", "wb");
  if (!out) return 2;
  const wavefold_status status = strcmp(words[1], "check") == 0 ? wavefold_check_npu(options)
                                 : is_stream                    ? use_stream(words[3], words[2])
                                                                : use_package(words[1], words[2]);
  const char* names[] = {"ok", "cancelled", "bad_input", "no_npu", "no_memory", "failed"};
  printf("%s %s\n", names[status], status > WAVEFOLD_CANCELLED ? wavefold_message() : "");
  return fclose(out) != 0 || files_held != own_files;
}
