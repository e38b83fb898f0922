#include <array>
#include <cstdio>

#include "../src/tensors.h"
#include "../src/text.h"
#include "crossing.h"

namespace rt = wavefold::runtime;
using rt::not_null;

struct wavefold_package {
  rt::Package package;
  rt::LentTensors lent_inputs;
  wavefold_tensors inputs = lent_inputs.lend(package.inputs());
  rt::Tensors outputs;
  rt::LentTensors lent_outputs;
  rt::LentReport report;
};

struct wavefold_stream {
  rt::Stream stream;
  rt::LentTensors lent_inputs;
  wavefold_tensors inputs = lent_inputs.lend(stream.inputs());
  rt::Names order = stream.outputs();
  std::vector<rt::TensorView> views{inputs.count};
  rt::LentTensors lent_outputs;
  rt::LentReport report;
};

namespace {

// The buffer has a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 4096> last_message;

wavefold_status failure(wavefold_status status, const char* message) {
  std::snprintf(last_message.data(), last_message.size(), "%s", message);
  return status;
}

/// Runs `action` and turns any exception into a status, since no exception may cross into C.
template <class Action>
wavefold_status status_of(const Action& action) try {
  action();
  return WAVEFOLD_OK;
} catch (const rt::NpuError& error) {
  return failure(WAVEFOLD_NO_NPU, error.what());
} catch (const rt::InputError& error) {
  return failure(WAVEFOLD_BAD_INPUT, error.what());
} catch (const std::bad_alloc&) {
  return failure(WAVEFOLD_NO_MEMORY, "there is not enough memory");
} catch (const std::exception& error) {
  return failure(WAVEFOLD_FAILED, error.what());
} catch (...) {
  return failure(WAVEFOLD_FAILED, "an unknown exception was thrown");
}

/// Makes a handle from what `open` returns for the session factory. The handle is null on failure.
template <class Handle, class Open>
wavefold_status open_handle(const wavefold_option* options, Handle** handle, const Open& open) {
  return status_of([&] {
    *not_null(handle, "the place for the handle") = nullptr;
    *handle = new Handle{open(rt::ort_sessions(rt::options_of(options)))};
  });
}

rt::Tensors feeds_for(const rt::Package& package, const wavefold_tensor* inputs, size_t count) {
  std::vector<rt::TensorView> views;
  rt::view_each(inputs, count, views);
  rt::check_feeds(package.inputs(), views);
  rt::Tensors feeds;
  for (const rt::TensorView& view : views) {
    feeds[std::string(view.name)] = {
        view.type, {view.shape.begin(), view.shape.end()}, {view.bytes.begin(), view.bytes.end()}};
  }
  return feeds;
}

}  // namespace

const char* wavefold_message() { return last_message.data(); }

wavefold_status wavefold_check_npu(const wavefold_option* options) {
  return status_of([&] {
    const std::string why = rt::why_no_npu(rt::options_of(options));
    if (!why.empty()) throw rt::NpuError(why);
  });
}

wavefold_status wavefold_package_open(const char* folder, const wavefold_option* options,
                                      wavefold_package** package) {
  return open_handle(options, package, [&](const rt::SessionFactory& factory) {
    return rt::Package(rt::from_utf8(not_null(folder, "the folder")), factory);
  });
}

wavefold_status wavefold_package_open_memory(const wavefold_file* files, size_t count,
                                             const wavefold_option* options,
                                             wavefold_package** package) {
  return open_handle(options, package, [&](const rt::SessionFactory& factory) {
    return rt::Package(rt::reader_of(files, count), factory);
  });
}

wavefold_status wavefold_package_open_reader(const wavefold_reader* reader,
                                             const wavefold_option* options,
                                             wavefold_package** package) {
  return open_handle(options, package, [&](const rt::SessionFactory& factory) {
    return rt::Package(rt::reader_of(reader), factory);
  });
}

void wavefold_package_close(wavefold_package* package) { delete package; }

wavefold_tensors wavefold_package_inputs(const wavefold_package* package) {
  return package != nullptr ? package->inputs : wavefold_tensors{};
}

int64_t wavefold_package_sample_rate(const wavefold_package* package) {
  return package != nullptr ? package->package.sample_rate().value_or(0) : 0;
}

wavefold_status wavefold_package_run(wavefold_package* package, const wavefold_tensor* inputs,
                                     size_t count, wavefold_tensors* outputs) {
  return status_of([&] {
    *not_null(outputs, "the place for the outputs") = {};
    rt::Package& own = not_null(package, "the package")->package;
    package->outputs = own.run(feeds_for(own, inputs, count));
    *outputs = package->lent_outputs.lend(package->outputs, own.outputs());
  });
}

wavefold_status wavefold_package_generate(wavefold_package* package, const wavefold_tensor* inputs,
                                          size_t count, wavefold_callback callback, void* context) {
  bool goes_on = true;
  const wavefold_status status = status_of([&] {
    not_null(callback, "the callback");
    rt::Package& own = not_null(package, "the package")->package;
    rt::LentTensors lent;
    own.stream(feeds_for(own, inputs, count), [&](const rt::Tensors& piece) {
      goes_on = callback(context, lent.lend(piece, own.outputs())) != 0;
      return goes_on;
    });
  });
  return goes_on ? status : failure(WAVEFOLD_CANCELLED, "the callback cancelled the run");
}

wavefold_status wavefold_package_report(wavefold_package* package, wavefold_report* report) {
  return status_of([&] {
    *not_null(report, "the place for the report") = {};
    not_null(package, "the package");
    *report = package->report.lend(package->package.report());
  });
}

wavefold_status wavefold_stream_open(const char* model, const wavefold_option* options,
                                     wavefold_stream** stream) {
  return open_handle(options, stream, [&](const rt::SessionFactory& factory) {
    return rt::Stream(rt::from_utf8(not_null(model, "the model")), factory);
  });
}

wavefold_status wavefold_stream_open_memory(const wavefold_file* files, size_t count,
                                            const wavefold_option* options,
                                            wavefold_stream** stream) {
  return open_handle(options, stream, [&](const rt::SessionFactory& factory) {
    const rt::Reader reader = rt::reader_of(files, count);
    return rt::Stream(files->name, reader, factory);
  });
}

wavefold_status wavefold_stream_open_reader(const char* model, const wavefold_reader* reader,
                                            const wavefold_option* options,
                                            wavefold_stream** stream) {
  return open_handle(options, stream, [&](const rt::SessionFactory& factory) {
    return rt::Stream(not_null(model, "the model"), rt::reader_of(reader), factory);
  });
}

void wavefold_stream_close(wavefold_stream* stream) { delete stream; }

wavefold_tensors wavefold_stream_inputs(const wavefold_stream* stream) {
  return stream != nullptr ? stream->inputs : wavefold_tensors{};
}

int64_t wavefold_stream_step(const wavefold_stream* stream) {
  return stream != nullptr ? stream->stream.step() : 0;
}

int64_t wavefold_stream_delay(const wavefold_stream* stream) {
  return stream != nullptr ? stream->stream.delay() : 0;
}

wavefold_status wavefold_stream_push(wavefold_stream* stream, const wavefold_tensor* inputs,
                                     size_t count, wavefold_tensors* outputs) {
  return status_of([&] {
    *not_null(outputs, "the place for the outputs") = {};
    rt::view_each(inputs, count, not_null(stream, "the stream")->views);
    *outputs =
        stream->lent_outputs.lend(stream->stream.push_borrowed(stream->views), stream->order);
  });
}

wavefold_status wavefold_stream_flush(wavefold_stream* stream, wavefold_tensors* outputs) {
  return status_of([&] {
    *not_null(outputs, "the place for the outputs") = {};
    not_null(stream, "the stream");
    *outputs = stream->lent_outputs.lend(stream->stream.flush_borrowed(), stream->order);
  });
}

wavefold_status wavefold_stream_reset(wavefold_stream* stream) {
  return status_of([&] { not_null(stream, "the stream")->stream.reset(); });
}

wavefold_status wavefold_stream_report(wavefold_stream* stream, wavefold_report* report) {
  return status_of([&] {
    *not_null(report, "the place for the report") = {};
    not_null(stream, "the stream");
    *report = stream->report.lend(stream->stream.report());
  });
}
