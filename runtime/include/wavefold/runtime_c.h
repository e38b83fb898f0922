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
  WAVEFOLD_CANCELLED = 1, /* Your callback asked for it. */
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

/* The cause of this thread's last status other than WAVEFOLD_OK, until its next. Never null. */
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
 *   allow_cpu         "1" runs on the CPU what the NPU cannot, in place of WAVEFOLD_NO_NPU
 *   qnn_plugin        the QNN provider's library, by path or by bare file name
 *   cache_folder      keeps what the device compiles
 *   performance_mode  "burst" (the default), "balanced", "power_saver" and so on
 *   threads           of each part on the CPU; "0", the default, is one for each core
 *   soc               the device's chip, where the system does not name it
 *   qairt_version     the device's, such as "2.42.0"; a newer context is then never tried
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
  void* handle; /* Yours, for `release`. */
} wavefold_file;

/* Gives files that lie in no folder, such as an APK's assets. A package calls it until it is
 * closed, since it loads a fallback only when an input needs that. */
typedef struct wavefold_reader {
  void* context;
  /* Sets the `data` and `bytes` of the file `file->name`, and returns 0. Or returns another number.
   */
  int (*read)(void* context, wavefold_file* file);
  /* Called once for each file that was read, when its part has loaded. It may be null. */
  void (*release)(void* context, const wavefold_file* file);
} wavefold_reader;

typedef struct wavefold_part_report {
  const char* file;
  const char* ran_on;   /* "cpu", "npu" or "emulator". Empty until the part is loaded. */
  int64_t ops_off_chip; /* Those that the NPU left to the CPU. */
  int64_t calls;
  int64_t calls_to_first_output;
  double microseconds; /* Of its calls, together. */
} wavefold_part_report;

typedef struct wavefold_report {
  const wavefold_part_report* parts;
  size_t part_count;
  const char* fallback_reason; /* Null, unless the CPU did the work of NPU parts. */
  const char* const* notices;
  size_t notice_count;
} wavefold_report;

/* Starts the NPU with a model of one op, and needs no package. After WAVEFOLD_NO_NPU, load the
 * original model: on the CPU it is faster than its package. */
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
/* Accepts null. Never call it from the package's own callback. */
WAVEFOLD_API void wavefold_package_close(wavefold_package* package);

/* The inputs, without data. An open axis is -1, and an input that declares no shape has rank 0. */
WAVEFOLD_API wavefold_tensors wavefold_package_inputs(const wavefold_package* package);
/* In Hz, or 0 if the package records none. */
WAVEFOLD_API int64_t wavefold_package_sample_rate(const wavefold_package* package);

/* Gives the original model's outputs, in its order. They are valid until the next run. */
WAVEFOLD_API wavefold_status wavefold_package_run(wavefold_package* package,
                                                  const wavefold_tensor* inputs, size_t count,
                                                  wavefold_tensors* outputs);

/* Returns 1 to go on, or 0 to cancel. The piece is valid until it returns. */
typedef int (*wavefold_callback)(void* context, wavefold_tensors piece);

/* Gives the outputs piece by piece. One that is finished early comes whole, in the first piece. */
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
/* The first file is the model. Any other holds its weights. */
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
/* In input samples: what one run of the model takes, and by how much the slowest output trails. */
WAVEFOLD_API int64_t wavefold_stream_step(const wavefold_stream* stream);
WAVEFOLD_API int64_t wavefold_stream_delay(const wavefold_stream* stream);

/* Takes any number of samples, and gives those that are ready, which may be none. They are valid
 * until the next push or flush. An input that is not a signal is kept until it is replaced.
 * Once a step has run, a push that is no longer than an earlier one allocates nothing outside ONNX
 * Runtime. */
WAVEFOLD_API wavefold_status wavefold_stream_push(wavefold_stream* stream,
                                                  const wavefold_tensor* inputs, size_t count,
                                                  wavefold_tensors* outputs);
/* Ends the signal, gives the rest, and resets. At a length that cannot be exact it gives
 * WAVEFOLD_BAD_INPUT and changes nothing, so that the missing samples can be pushed. */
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
