/* Runs wavefold's packages and streams on ONNX Runtime, from C99. Link wavefold::c.
 *
 * Use each handle from one thread at a time. Text is UTF-8. What you pass is borrowed for the call,
 * unless a comment says otherwise. What you get belongs to the handle, and is never yours to free.
 */
#ifndef WAVEFOLD_RUNTIME_C_H
#define WAVEFOLD_RUNTIME_C_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define WAVEFOLD_API __attribute__((visibility("default")))
#elif defined(wavefold_c_EXPORTS)
#define WAVEFOLD_API __declspec(dllexport)
#else
#define WAVEFOLD_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(performance-enum-size): an enum of C99 has no choice of size. */
typedef enum wavefold_status {
  WAVEFOLD_OK = 0,
  WAVEFOLD_CANCELLED = 1, /* Your callback cancelled the run. */
  WAVEFOLD_BAD_INPUT = 2, /* A wrong argument, option or tensor, or a damaged file. */
  WAVEFOLD_NO_NPU = 3,    /* The NPU is missing, does not start, or refuses a part. */
  WAVEFOLD_NO_MEMORY = 4,
  WAVEFOLD_FAILED = 5 /* A fault in wavefold or in the system. */
} wavefold_status;

/* ONNX's codes. */
typedef enum wavefold_type {
  WAVEFOLD_FLOAT32 = 1,
  WAVEFOLD_UINT8 = 2,
  WAVEFOLD_INT8 = 3,
  WAVEFOLD_UINT16 = 4,
  WAVEFOLD_INT16 = 5,
  WAVEFOLD_INT32 = 6,
  WAVEFOLD_INT64 = 7,
  WAVEFOLD_BOOL = 9,
  WAVEFOLD_FLOAT16 = 10,
  WAVEFOLD_FLOAT64 = 11,
  WAVEFOLD_UINT32 = 12,
  WAVEFOLD_UINT64 = 13
} wavefold_type;
/* NOLINTEND(performance-enum-size) */

/* Returns the message for this thread's last status other than WAVEFOLD_OK. The text is valid until
 * the thread's next such status, and is never null. */
WAVEFOLD_API const char* wavefold_message(void);

typedef struct wavefold_tensor {
  const char* name;
  int32_t type; /* A wavefold_type. */
  const int64_t* shape;
  size_t rank;
  const void* data; /* Row-major, with no gaps. */
  size_t bytes;
} wavefold_tensor;

typedef struct wavefold_tensors {
  const wavefold_tensor* items;
  size_t count;
} wavefold_tensors;

/* Options are an array that ends with a null key. A null array gives every default.
 *
 *   device            "cpu" (the default), "npu" or "emulator"
 *   allow_cpu         "1" falls back to the CPU instead of returning WAVEFOLD_NO_NPU
 *   qnn_plugin        the QNN provider's library, by path or by bare file name
 *   cache_folder      the folder that caches the models which the device compiles
 *   performance_mode  "burst" (the default), "balanced", "power_saver" and so on
 *   threads           the threads for each CPU part; "0", the default, is one for each core
 *   soc               the device's chip, where the system does not name it
 *   qairt_version     the device's version, such as "2.42.0"; a newer context is then never tried
 *   qnn.NAME          the provider's option NAME
 */
typedef struct wavefold_option {
  const char* key;
  const char* value;
} wavefold_option;

typedef struct wavefold_file {
  const char* name;
  const void* data;
  size_t bytes;
  void* handle; /* For your own use in `release`. */
} wavefold_file;

/* Supplies files that are not in a folder, such as an APK's assets. A package may call the reader
 * until the package is closed, since a fallback is loaded only when an input needs it. */
typedef struct wavefold_reader {
  void* context;
  /* Sets the `data` and `bytes` of the file `file->name`. Returns 0 on success, and any other
   * number on failure. */
  int (*read)(void* context, wavefold_file* file);
  /* Called once for each file that was read, when its part has loaded. It may be null. */
  void (*release)(void* context, const wavefold_file* file);
} wavefold_reader;

typedef struct wavefold_part_report {
  const char* file;
  const char* ran_on;   /* "cpu", "npu" or "emulator". Empty until the part is loaded. */
  int64_t ops_off_chip; /* How many ops fell back to the CPU. */
  int64_t calls;
  int64_t calls_to_first_output;
  double microseconds; /* The total time of the part's calls. */
} wavefold_part_report;

typedef struct wavefold_report {
  const wavefold_part_report* parts;
  size_t part_count;
  const char* fallback_reason; /* Null, unless the CPU did the work of NPU parts. */
  const char* const* notices;
  size_t notice_count;
} wavefold_report;

/* Tests the NPU by starting it with a model of one op, and needs no package. After WAVEFOLD_NO_NPU,
 * load the original model, which is faster than its package on the CPU. */
WAVEFOLD_API wavefold_status wavefold_check_npu(const wavefold_option* options);

/* A folder that `wavefold package` wrote. */
typedef struct wavefold_package wavefold_package;

WAVEFOLD_API wavefold_status wavefold_package_open(const char* folder,
                                                   const wavefold_option* options,
                                                   wavefold_package** package);
/* The files' `data` is borrowed until the package is closed. */
WAVEFOLD_API wavefold_status wavefold_package_open_memory(const wavefold_file* files, size_t count,
                                                          const wavefold_option* options,
                                                          wavefold_package** package);
WAVEFOLD_API wavefold_status wavefold_package_open_reader(const wavefold_reader* reader,
                                                          const wavefold_option* options,
                                                          wavefold_package** package);
/* Accepts null. Never call this function from the package's own callback. */
WAVEFOLD_API void wavefold_package_close(wavefold_package* package);

/* The inputs, without data. An open axis is -1, and an input that declares no shape has rank 0. */
WAVEFOLD_API wavefold_tensors wavefold_package_inputs(const wavefold_package* package);
/* In Hz, or 0 if the package records none. */
WAVEFOLD_API int64_t wavefold_package_sample_rate(const wavefold_package* package);

/* Sets `outputs` to the original model's outputs, in the model's order. They are valid until the
 * next run. */
WAVEFOLD_API wavefold_status wavefold_package_run(wavefold_package* package,
                                                  const wavefold_tensor* inputs, size_t count,
                                                  wavefold_tensors* outputs);

/* Returns 1 to continue, or 0 to cancel. `piece` is valid until the callback returns. */
typedef int (*wavefold_callback)(void* context, wavefold_tensors piece);

/* Passes the outputs to `callback` piece by piece. An output that is finished before the last step
 * arrives whole, in the first piece. */
WAVEFOLD_API wavefold_status wavefold_package_generate(wavefold_package* package,
                                                       const wavefold_tensor* inputs, size_t count,
                                                       wavefold_callback callback, void* context);

/* The report of the most recent run. It is valid until the next report. */
WAVEFOLD_API wavefold_status wavefold_package_report(wavefold_package* package,
                                                     wavefold_report* report);

/* A model that `wavefold stream` wrote. */
typedef struct wavefold_stream wavefold_stream;

WAVEFOLD_API wavefold_status wavefold_stream_open(const char* model, const wavefold_option* options,
                                                  wavefold_stream** stream);
/* The first file is the model. Any other files hold its weights. */
WAVEFOLD_API wavefold_status wavefold_stream_open_memory(const wavefold_file* files, size_t count,
                                                         const wavefold_option* options,
                                                         wavefold_stream** stream);
WAVEFOLD_API wavefold_status wavefold_stream_open_reader(const char* model,
                                                         const wavefold_reader* reader,
                                                         const wavefold_option* options,
                                                         wavefold_stream** stream);
/* Accepts null. */
WAVEFOLD_API void wavefold_stream_close(wavefold_stream* stream);

/* The inputs, described as by wavefold_package_inputs. The signals come first. */
WAVEFOLD_API wavefold_tensors wavefold_stream_inputs(const wavefold_stream* stream);
/* The step is the number of input samples that one run of the model takes. The delay is the number
 * of input samples by which the slowest output trails. */
WAVEFOLD_API int64_t wavefold_stream_step(const wavefold_stream* stream);
WAVEFOLD_API int64_t wavefold_stream_delay(const wavefold_stream* stream);

/* Takes any number of samples, and sets `outputs` to the samples that are ready, which may be none.
 * The outputs are valid until the next push or flush. An input that is not a signal keeps its value
 * until it is fed again. Once a step has run, a push that is no longer than an earlier push
 * allocates nothing outside ONNX Runtime. */
WAVEFOLD_API wavefold_status wavefold_stream_push(wavefold_stream* stream,
                                                  const wavefold_tensor* inputs, size_t count,
                                                  wavefold_tensors* outputs);
/* Ends the signal, sets `outputs` to the remaining samples, and resets the stream. If the result
 * cannot be exact at this length, it returns WAVEFOLD_BAD_INPUT and changes nothing, so that the
 * missing samples can be pushed. */
WAVEFOLD_API wavefold_status wavefold_stream_flush(wavefold_stream* stream,
                                                   wavefold_tensors* outputs);
/* Forgets the signal so far. */
WAVEFOLD_API wavefold_status wavefold_stream_reset(wavefold_stream* stream);
/* The report of all calls since the stream was opened. It is valid until the next report. */
WAVEFOLD_API wavefold_status wavefold_stream_report(wavefold_stream* stream,
                                                    wavefold_report* report);

#ifdef __cplusplus
}
#endif

#endif /* WAVEFOLD_RUNTIME_C_H */
