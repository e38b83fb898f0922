#include "crossing.h"

#include <charconv>

#include "../src/tensors.h"
#include "../src/text.h"

namespace wavefold::runtime {
namespace {

/// The position of `value` among `choices`.
std::ptrdiff_t choice_of(const std::string& key, const std::string& value, const Names& choices) {
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found != choices.end()) return found - choices.begin();
  throw InputError("unknown " + key + " " + in_quotes(value) + "; choose from " +
                   listed(choices, choices.size()));
}

int count_of(const std::string& key, const std::string& value) {
  int count = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), count);
  if (error == std::errc() && *end == '\0') return count;
  throw InputError(key + " is " + in_quotes(value) + "; give a whole number");
}

void set_option(OrtOptions& options, const std::string& key, const std::string& value) {
  constexpr std::string_view kOfProvider = "qnn.";
  if (key.starts_with(kOfProvider)) {
    options.qnn_options[key.substr(kOfProvider.size())] = value;
  } else if (key == "device") {
    options.device = static_cast<Device>(choice_of(key, value, {"cpu", "npu", "emulator"}));
  } else if (key == "allow_cpu") {
    options.allow_cpu = choice_of(key, value, {"0", "1", "false", "true"}) % 2 == 1;
  } else if (key == "qnn_plugin") {
    options.qnn_plugin = from_utf8(value);
  } else if (key == "cache_folder") {
    options.cache_folder = from_utf8(value);
  } else if (key == "performance_mode") {
    options.performance_mode = value;
  } else if (key == "threads") {
    options.threads = count_of(key, value);
  } else if (key == "soc") {
    options.soc = value;
  } else if (key == "qairt_version") {
    options.qairt_version = value;
  } else {
    throw InputError("unknown option " + in_quotes(key) + "; if it is the QNN provider's, write " +
                     in_quotes("qnn." + key));
  }
}

std::string_view bytes_of(const wavefold_file& file) {
  if (file.bytes == 0) return {};
  return {static_cast<const char*>(not_null(file.data, "a file's data")), file.bytes};
}

/// Holds a file from a C reader, and releases the file on destruction.
struct LentFile {
  wavefold_reader reader;
  std::string name;
  wavefold_file file{name.c_str()};

  LentFile(wavefold_reader from, std::string wanted) : reader(from), name(std::move(wanted)) {
    if (reader.read(reader.context, &file) == 0) return;
    throw InputError("the reader cannot give the file " + in_quotes(name));
  }
  LentFile(const LentFile&) = delete;
  LentFile& operator=(const LentFile&) = delete;
  ~LentFile() {
    if (reader.release != nullptr) reader.release(reader.context, &file);
  }
};

}  // namespace

OrtOptions options_of(const wavefold_option* options) {
  OrtOptions result;
  for (; options != nullptr && options->key != nullptr; ++options) {
    set_option(result, options->key, not_null(options->value, "an option's value"));
  }
  return result;
}

Reader reader_of(const wavefold_reader* reader) {
  not_null(not_null(reader, "the reader")->read, "the reader's `read`");
  return [reader = *reader](const std::string& name) {
    const auto lent = std::make_shared<LentFile>(reader, name);
    return Blob{bytes_of(lent->file), lent};
  };
}

Reader reader_of(const wavefold_file* files, std::size_t count) {
  if (count == 0) throw InputError("the list of files is empty");
  std::map<std::string, std::string_view> by_name;
  for (const wavefold_file& file : std::span(not_null(files, "the list of files"), count)) {
    by_name[not_null(file.name, "a file's name")] = bytes_of(file);
  }
  return [by_name](const std::string& name) {
    if (!by_name.contains(name)) throw InputError(in_quotes(name) + " is not among the files");
    return Blob{by_name.at(name)};
  };
}

void view_each(const wavefold_tensor* tensors, std::size_t count, std::vector<TensorView>& views) {
  views.clear();
  for (std::size_t i = 0; i < count; ++i) {
    const wavefold_tensor& tensor = not_null(tensors, "the list of inputs")[i];
    const std::string_view name = not_null(tensor.name, "an input's name");
    if (!is_type(tensor.type)) throw InputError(in_quotes(name) + " has no wavefold_type");
    if (tensor.rank > 0) not_null(tensor.shape, "an input's shape");
    if (tensor.bytes > 0) not_null(tensor.data, "an input's data");
    views.push_back({name,
                     static_cast<Type>(tensor.type),
                     {tensor.shape, tensor.rank},
                     {static_cast<const std::byte*>(tensor.data), tensor.bytes}});
  }
}

wavefold_tensors LentTensors::lend(const Tensors& tensors, const Names& order) {
  items_.clear();
  for (const std::string& name : order) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) continue;
    const Tensor& tensor = found->second;
    items_.push_back({name.c_str(), static_cast<std::int32_t>(tensor.type), tensor.shape.data(),
                      tensor.shape.size(), tensor.bytes.data(), tensor.bytes.size()});
  }
  return {items_.data(), items_.size()};
}

wavefold_tensors LentTensors::lend(const std::vector<Port>& ports) {
  items_.clear();
  for (const Port& port : ports) {
    items_.push_back({port.name.c_str(), static_cast<std::int32_t>(port.type),
                      port.shape ? port.shape->data() : nullptr,
                      port.shape ? port.shape->size() : 0});
  }
  return {items_.data(), items_.size()};
}

wavefold_report LentReport::lend(Report report) {
  report_ = std::move(report);
  parts_.clear();
  notices_.clear();
  for (const auto& [file, calls] : report_.calls) {
    parts_.push_back({file.c_str(), report_.ran_on[file].c_str(), report_.ops_off_chip[file], calls,
                      report_.calls_to_first_output[file], report_.microseconds[file]});
  }
  for (const std::string& notice : report_.notices) notices_.push_back(notice.c_str());
  return {parts_.data(), parts_.size(),
          report_.used_fallback ? report_.fallback_reason.c_str() : nullptr, notices_.data(),
          notices_.size()};
}

}  // namespace wavefold::runtime
