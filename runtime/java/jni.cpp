// The native methods of Native.java, on top of the C API.
#include <jni.h>

#include <exception>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "wavefold/runtime_c.h"

namespace {

/// Unwinds to the native method, which then returns to Java with the exception pending.
struct Pending : std::exception {};

/// The JNI context of one call from Java. It calls back through the static methods of `Native`.
class Java {
 public:
  Java(JNIEnv* env, jclass native) : env_(env), native_(native) {}

  JNIEnv* operator->() const { return env_; }

  void check() const {
    if (env_->ExceptionCheck() != JNI_FALSE) throw Pending();
  }

  jmethodID method(const char* name, const char* signature) const {
    jmethodID found = env_->GetStaticMethodID(native_, name, signature);
    check();
    return found;
  }

  /// `how` is the CallStatic...Method for the result's type.
  template <class How, class... Arguments>
  auto invoke(How how, const char* name, const char* signature, Arguments... arguments) const {
    return (env_->*how)(native_, method(name, signature), arguments...);
  }

  template <class... Arguments>
  void call(const char* name, const char* signature, Arguments... arguments) const {
    invoke(&JNIEnv::CallStaticVoidMethod, name, signature, arguments...);
    check();
  }

  /// Raises a Java exception for a failed status. An exception that a callback threw takes
  /// precedence over the status that it caused.
  void require(wavefold_status status) const {
    check();
    if (status == WAVEFOLD_OK || status == WAVEFOLD_CANCELLED) return;
    call("fail", "(I[B)V", static_cast<jint>(status), array_of(wavefold_message()));
  }

  jbyteArray array_of(std::string_view bytes) const {
    if (bytes.size() > static_cast<std::size_t>(std::numeric_limits<jsize>::max()))
      throw std::bad_alloc();
    const auto size = static_cast<jsize>(bytes.size());
    jbyteArray array = env_->NewByteArray(size);
    check();
    if (size > 0)
      env_->SetByteArrayRegion(array, 0, size, reinterpret_cast<const jbyte*>(bytes.data()));
    return array;
  }

  std::string bytes_of(jobject object) const {
    auto* array = static_cast<jbyteArray>(object);
    std::string bytes(env_->GetArrayLength(array), '\0');
    env_->GetByteArrayRegion(array, 0, static_cast<jsize>(bytes.size()),
                             reinterpret_cast<jbyte*>(bytes.data()));
    return bytes;
  }

 private:
  JNIEnv* env_;
  jclass native_;
};

/// Frees the local references that are made during its lifetime, since Android allows only a few.
class Frame {
 public:
  explicit Frame(const Java& java) : java_(java) {
    if (java_->PushLocalFrame(kMostReferences) != 0) throw Pending();
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { java_->PopLocalFrame(nullptr); }

 private:
  static constexpr jint kMostReferences = 8;
  Java java_;
};

/// Runs `action`, and returns zero if it throws, since no C++ exception may cross into Java or C.
template <class Action>
auto guarded(const Java& java, const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const Pending&) {
    return decltype(action())();
  } catch (...) {  // Only an allocation throws anything else.
    jclass error = java->FindClass("java/lang/OutOfMemoryError");
    if (error != nullptr) java->ThrowNew(error, "there is not enough memory");
    return decltype(action())();
  }
}

class Options {
 public:
  Options(const Java& java, jobjectArray words) {
    const jsize count = java->GetArrayLength(words);
    for (jsize i = 0; i < count; ++i) {
      const Frame frame(java);
      words_.push_back(java.bytes_of(java->GetObjectArrayElement(words, i)));
    }
    for (jsize i = 0; i < count; i += 2)
      list_.push_back({words_[i].c_str(), words_[i + 1].c_str()});
    list_.push_back({});
  }

  const wavefold_option* list() const { return list_.data(); }

 private:
  std::vector<std::string> words_;
  std::vector<wavefold_option> list_;
};

/// A copy of the inputs that `Native.encode` serialized.
class Inputs {
 public:
  Inputs(const Java& java, jobjectArray fields) : owned_(java->GetArrayLength(fields) / 3) {
    jsize at = 0;
    for (Owned& own : owned_) {
      const Frame frame(java);
      own.name = java.bytes_of(java->GetObjectArrayElement(fields, at++));
      auto* numbers = static_cast<jlongArray>(java->GetObjectArrayElement(fields, at++));
      std::vector<jlong> type_and_shape(java->GetArrayLength(numbers));
      java->GetLongArrayRegion(numbers, 0, static_cast<jsize>(type_and_shape.size()),
                               type_and_shape.data());
      own.shape.assign(type_and_shape.begin() + 1, type_and_shape.end());
      own.bytes = java.bytes_of(java->GetObjectArrayElement(fields, at++));
      tensors.push_back({own.name.c_str(), static_cast<int32_t>(type_and_shape.front()),
                         own.shape.data(), own.shape.size(), own.bytes.data(), own.bytes.size()});
    }
  }

  std::vector<wavefold_tensor> tensors;

 private:
  struct Owned {
    std::string name;
    std::vector<int64_t> shape;
    std::string bytes;
  };
  std::vector<Owned> owned_;
};

void deliver(const Java& java, wavefold_tensors tensors, jobject receiver) {
  for (size_t i = 0; i < tensors.count; ++i) {
    const Frame frame(java);
    const wavefold_tensor& tensor = tensors.items[i];
    const std::vector<jlong> sizes(tensor.shape, tensor.shape + tensor.rank);
    const auto rank = static_cast<jsize>(tensor.rank);
    jlongArray shape = java->NewLongArray(rank);
    java.check();
    if (rank > 0) java->SetLongArrayRegion(shape, 0, rank, sizes.data());
    java.call("addTensor", "(Ljava/lang/Object;[BI[J[B)V", receiver, java.array_of(tensor.name),
              static_cast<jint>(tensor.type), shape,
              java.array_of({static_cast<const char*>(tensor.data), tensor.bytes}));
  }
}

/// A package or a stream. The C API invokes callbacks only during a call, on the calling thread.
struct Handle {
  std::unique_ptr<wavefold_package, decltype(&wavefold_package_close)> package{
      nullptr, wavefold_package_close};
  std::unique_ptr<wavefold_stream, decltype(&wavefold_stream_close)> stream{nullptr,
                                                                            wavefold_stream_close};
  jobject files = nullptr;  ///< A global reference to the FileSource, if there is one.
  Java caller;
};

Handle& handle_at(jlong address, const Java& caller) {
  auto* handle = reinterpret_cast<Handle*>(address);  // NOLINT(performance-no-int-to-ptr)
  handle->caller = caller;
  return *handle;
}

int read_file(void* context, wavefold_file* file) {
  const Handle& handle = *static_cast<Handle*>(context);
  const Java& java = handle.caller;
  const bool is_read = guarded(java, [&] {
    java.check();
    const Frame frame(java);
    jobject buffer = java.invoke(&JNIEnv::CallStaticObjectMethod, "read",
                                 "(Ljava/lang/Object;[B)Ljava/nio/ByteBuffer;", handle.files,
                                 java.array_of(file->name));
    java.check();
    file->data = java->GetDirectBufferAddress(buffer);
    file->bytes = static_cast<size_t>(java->GetDirectBufferCapacity(buffer));
    file->handle = java->NewGlobalRef(buffer);
    return file->handle != nullptr;
  });
  return is_read ? 0 : 1;
}

void release_file(void* context, const wavefold_file* file) {
  static_cast<Handle*>(context)->caller->DeleteGlobalRef(static_cast<jobject>(file->handle));
}

wavefold_status open_in(Handle& handle, bool is_stream, const std::string& path,
                        const Options& options) {
  const wavefold_reader reader{&handle, read_file, release_file};
  const bool reads = handle.files != nullptr;
  wavefold_package* package = nullptr;
  wavefold_stream* stream = nullptr;
  wavefold_status status = WAVEFOLD_OK;
  if (is_stream) {
    status = reads ? wavefold_stream_open_reader(path.c_str(), &reader, options.list(), &stream)
                   : wavefold_stream_open(path.c_str(), options.list(), &stream);
  } else {
    status = reads ? wavefold_package_open_reader(&reader, options.list(), &package)
                   : wavefold_package_open(path.c_str(), options.list(), &package);
  }
  handle.package.reset(package);
  handle.stream.reset(stream);
  return status;
}

void destroy(Handle* handle) {
  const Java java = handle->caller;
  jobject files = handle->files;
  handle->package.reset();  // Closing may call release_file, which needs the handle.
  delete handle;
  if (files != nullptr) java->DeleteGlobalRef(files);
}

struct Recipient {
  Java java;
  jobject receiver;
};

int receive_piece(void* context, wavefold_tensors piece) {
  const Recipient& to = *static_cast<Recipient*>(context);
  return guarded(to.java, [&] {
    deliver(to.java, piece, to.receiver);
    const jboolean goes_on = to.java.invoke(&JNIEnv::CallStaticBooleanMethod, "endPiece",
                                            "(Ljava/lang/Object;)Z", to.receiver);
    to.java.check();
    return static_cast<int>(goes_on);
  });
}

}  // namespace

extern "C" {

JNIEXPORT void JNICALL Java_wavefold_Native_checkNpu(JNIEnv* env, jclass native,
                                                     jobjectArray options) {
  const Java java(env, native);
  guarded(java, [&] { java.require(wavefold_check_npu(Options(java, options).list())); });
}

JNIEXPORT jlong JNICALL Java_wavefold_Native_open(JNIEnv* env, jclass native, jboolean is_stream,
                                                  jbyteArray path, jobject files,
                                                  jobjectArray options) {
  const Java java(env, native);
  return guarded(java, [&] {
    std::unique_ptr<Handle, decltype(&destroy)> handle(new Handle{.caller = java}, destroy);
    if (files != nullptr) handle->files = java->NewGlobalRef(files);
    java.require(open_in(*handle, is_stream != JNI_FALSE,
                         path != nullptr ? java.bytes_of(path) : "", Options(java, options)));
    return reinterpret_cast<jlong>(handle.release());
  });
}

JNIEXPORT void JNICALL Java_wavefold_Native_close(JNIEnv* env, jclass native, jlong address) {
  if (address != 0) destroy(&handle_at(address, {env, native}));
}

JNIEXPORT jboolean JNICALL Java_wavefold_Native_run(JNIEnv* env, jclass native, jlong address,
                                                    jobjectArray fields, jobject receiver,
                                                    jboolean in_pieces) {
  const Java java(env, native);
  return guarded(java, [&]() -> jboolean {
    const Handle& handle = handle_at(address, java);
    const Inputs inputs(java, fields);
    const wavefold_tensor* first = inputs.tensors.data();
    const size_t count = inputs.tensors.size();
    wavefold_tensors outputs{};
    Recipient recipient{java, receiver};
    wavefold_status status = WAVEFOLD_OK;
    if (handle.stream) {
      status = wavefold_stream_push(handle.stream.get(), first, count, &outputs);
    } else if (in_pieces != JNI_FALSE) {
      status =
          wavefold_package_generate(handle.package.get(), first, count, receive_piece, &recipient);
    } else {
      status = wavefold_package_run(handle.package.get(), first, count, &outputs);
    }
    java.require(status);
    deliver(java, outputs, receiver);
    return status == WAVEFOLD_OK ? JNI_TRUE : JNI_FALSE;
  });
}

JNIEXPORT void JNICALL Java_wavefold_Native_flush(JNIEnv* env, jclass native, jlong address,
                                                  jobject receiver) {
  const Java java(env, native);
  guarded(java, [&] {
    wavefold_tensors outputs{};
    java.require(wavefold_stream_flush(handle_at(address, java).stream.get(), &outputs));
    deliver(java, outputs, receiver);
  });
}

JNIEXPORT void JNICALL Java_wavefold_Native_reset(JNIEnv* env, jclass native, jlong address) {
  const Java java(env, native);
  guarded(java,
          [&] { java.require(wavefold_stream_reset(handle_at(address, java).stream.get())); });
}

JNIEXPORT jlong JNICALL Java_wavefold_Native_sampleRate(JNIEnv* env, jclass native, jlong address) {
  return wavefold_package_sample_rate(handle_at(address, {env, native}).package.get());
}

JNIEXPORT jlong JNICALL Java_wavefold_Native_step(JNIEnv* env, jclass native, jlong address) {
  return wavefold_stream_step(handle_at(address, {env, native}).stream.get());
}

JNIEXPORT jlong JNICALL Java_wavefold_Native_delay(JNIEnv* env, jclass native, jlong address) {
  return wavefold_stream_delay(handle_at(address, {env, native}).stream.get());
}

JNIEXPORT void JNICALL Java_wavefold_Native_inputs(JNIEnv* env, jclass native, jlong address,
                                                   jobject receiver) {
  const Java java(env, native);
  guarded(java, [&] {
    const Handle& handle = handle_at(address, java);
    deliver(java,
            handle.stream ? wavefold_stream_inputs(handle.stream.get())
                          : wavefold_package_inputs(handle.package.get()),
            receiver);
  });
}

JNIEXPORT void JNICALL Java_wavefold_Native_report(JNIEnv* env, jclass native, jlong address,
                                                   jobject into) {
  const Java java(env, native);
  guarded(java, [&] {
    const Handle& handle = handle_at(address, java);
    wavefold_report report{};
    java.require(handle.stream ? wavefold_stream_report(handle.stream.get(), &report)
                               : wavefold_package_report(handle.package.get(), &report));
    for (size_t i = 0; i < report.part_count; ++i) {
      const Frame frame(java);
      const wavefold_part_report& part = report.parts[i];
      java.call("addPart", "(Ljava/lang/Object;[B[BJJJD)V", into, java.array_of(part.file),
                java.array_of(part.ran_on), static_cast<jlong>(part.ops_off_chip),
                static_cast<jlong>(part.calls), static_cast<jlong>(part.calls_to_first_output),
                part.microseconds);
    }
    for (size_t i = 0; i < report.notice_count; ++i) {
      const Frame frame(java);
      java.call("addNotice", "(Ljava/lang/Object;[B)V", into, java.array_of(report.notices[i]));
    }
    if (report.fallback_reason == nullptr) return;
    java.call("setFallback", "(Ljava/lang/Object;[B)V", into,
              java.array_of(report.fallback_reason));
  });
}

}  // extern "C"
