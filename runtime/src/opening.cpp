#include "opening.h"

#if __has_include(<sys/system_properties.h>)
#include <sys/system_properties.h>
#endif

#include <array>
#include <cctype>
#include <charconv>
#include <fstream>

#include "cache.h"
#include "files.h"
#include "onnx_wire.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

/// The version's major, minor and patch numbers. The build name that may follow is ignored.
std::array<Index, 3> release_of(const std::string& version) {
  std::array<Index, 3> numbers{};
  const char* at = version.data();
  const char* end = at + version.size();
  for (Index& number : numbers) {
    at = std::from_chars(at, end, number).ptr;
    if (at != end) ++at;
  }
  return numbers;
}

std::string chip_of_this_device() {
#ifdef PROP_VALUE_MAX
  std::array<char, PROP_VALUE_MAX> value{};
  __system_property_get("ro.soc.model", value.data());
  return value.data();
#else
  std::string name;
  std::getline(std::ifstream("/sys/devices/soc0/machine"), name);
  return name;
#endif
}

/// Returns "SM8750" for "sm8750-AC" or "SM8750P". Empty if the name is not a part number.
std::string part_number_of(std::string name) {
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const std::size_t digits = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  if (digits == 0 || digits == std::string::npos) return {};
  const std::size_t end = name.find_first_not_of("0123456789", digits);
  return end == digits ? "" : name.substr(0, end);
}

std::unique_ptr<Session> session_for(const Model& model, const Part& part,
                                     const SessionFactory& factory) {
  if (factory.load) return factory.load(model, part);
  if (!model.path.empty()) return factory.open(model.path, part);
  throw InputError("this engine opens only files on disk; give its SessionFactory a `load`");
}

/// Tries each way to load one part on the NPU, and records why the failed attempts failed.
class NpuOpener {
 public:
  NpuOpener(const Part& part, const Origin& origin, const SessionFactory& factory, Opened& opened)
      : part_(part), origin_(origin), factory_(factory), opened_(opened) {
    if (factory.cache_folder.empty() || !factory.load) return;
    cache_.emplace(factory.cache_folder,
                   part.file + "\n" + origin.fingerprint() + "\n" + origin.soc + "\n" + soc_ +
                       "\n" + factory.qairt_version + "\n" + factory.compile_settings);
  }

  /// If every attempt fails, rethrows the engine's error for the plain ONNX file.
  void open() {
    if (load_cached()) return;
    choose_contexts();
    if (!part_.has_file) {
      why_afresh_ = other_chip_;
      if (other_chip_.empty() && load_context()) return;
      throw NpuError("the package is slim, so it cannot compile " + in_quotes(part_.file) +
                     ", and its own compiled part does not serve: " + why_afresh_ +
                     ". Make the package for this chip, or without --slim");
    }
    // A context for an older chip loads, but is not tuned for this chip's NPU. Without a cache,
    // that context is still better than a compile at every launch.
    const bool compiles_first = cache_ && !other_chip_.empty();
    if (compiles_first) why_afresh_ = other_chip_;
    if (!compiles_first && load_context()) return;
    if (compile()) return;
    const std::exception_ptr failure = failure_;
    if (!compiles_first || !load_context()) std::rethrow_exception(failure);
  }

 private:
  /// Selects the context for this chip. If the chip is unknown or has no context, all contexts are
  /// tried in turn.
  void choose_contexts() {
    std::vector<std::pair<std::string, std::string>> all;
    if (part_.context) all.emplace_back(origin_.soc, *part_.context);
    all.insert(all.end(), part_.other_contexts.begin(), part_.other_contexts.end());
    const std::string here = part_number_of(soc_);
    std::string chips;
    for (const auto& [soc, context] : all) {
      const std::string own = part_number_of(soc);
      if (own.empty() || here.empty() || own == here) contexts_.push_back(context);
      chips += (chips.empty() ? "" : " and ") + soc;
    }
    if (!contexts_.empty() || all.empty()) return;
    other_chip_ = "it was compiled for " + chips + ", and this is " + soc_;
    for (const auto& [soc, context] : all) contexts_.push_back(context);
  }

  bool load(Model model) {
    model.for_npu = true;
    try {
      opened_.session = session_for(model, part_, factory_);
      return true;
    } catch (const InputError& error) {
      failure_ = std::current_exception();
      why_failed_ = error.what();
      return false;
    }
  }

  bool load_cached() {
    const std::filesystem::path file = cache_ ? cache_->find() : std::filesystem::path();
    return !file.empty() &&
           load({part_.file, file, {}, [&](const std::string&) { return read_file(file); }});
  }

  bool load_context() {
    if (contexts_.empty()) return false;
    if (!factory_.qairt_version.empty() &&
        release_of(origin_.qairt_version) > release_of(factory_.qairt_version)) {
      why_afresh_ = "it was compiled by QAIRT " + origin_.qairt_version + ", and this is " +
                    factory_.qairt_version;
      return false;
    }
    const auto loaded =
        std::find_if(contexts_.begin(), contexts_.end(),
                     [&](const std::string& file) { return load(origin_.model_of(file)); });
    if (loaded == contexts_.end()) {
      why_afresh_ = other_chip_.empty() ? why_failed_ : other_chip_;
      return false;
    }
    if (!other_chip_.empty()) {
      opened_.notices.push_back(in_quotes(*loaded) + " may be slow: " + other_chip_);
    }
    return true;
  }

  bool compile() {
    const Model plain = origin_.model_of(part_.file);
    Model kept = plain;
    if (cache_) kept.keep_at = cache_->begin_draft();
    // A full disk fails the whole load, so the part is then compiled without the cache.
    const bool has_draft = !kept.keep_at.empty() && load(kept);
    if (!has_draft && !load(plain)) return false;
    if (!contexts_.empty()) {
      opened_.notices.push_back("compiled " + in_quotes(part_.file) + " afresh, in place of " +
                                in_quotes(contexts_.front()) + ": " + why_afresh_);
    }
    if (cache_ && !(has_draft && cache_->commit())) {
      opened_.notices.push_back(in_quotes(part_.file) + " will be compiled again next time: " +
                                in_quotes(factory_.cache_folder.string()) + " cannot be written");
    }
    return true;
  }

  const Part& part_;
  const Origin& origin_;
  const SessionFactory& factory_;
  Opened& opened_;
  std::string soc_ = factory_.soc.empty() ? chip_of_this_device() : factory_.soc;
  std::optional<CacheEntry> cache_;
  Names contexts_;
  std::string other_chip_;
  std::string why_afresh_;
  std::string why_failed_;
  std::exception_ptr failure_;
};

Opened open_lone(const Model& model, const SessionFactory& factory) {
  const auto fingerprint = [&] {
    const Blob own = model.read(model.name);
    std::string text = fingerprint_of(record_of(own.bytes));
    for (const std::string& name : companions_of(own.bytes)) {
      text += fingerprint_of(record_of(model.read(name).bytes));
    }
    return text;
  };
  return open_part({model.name, true}, {[&](const std::string&) { return model; }, fingerprint},
                   factory);
}

Reader confined(const std::string& model, Reader reader) {
  return [model, reader = std::move(reader)](const std::string& name) {
    if (name == model || stays_inside(name)) return reader(name);
    throw InputError(in_quotes(model) + " refers to a file outside its folder; make it again");
  };
}

}  // namespace

Opened open_part(const Part& part, const Origin& origin, const SessionFactory& factory) {
  Opened opened{part.file};
  if (part.on_npu) opened.why_on_cpu = factory.why_no_npu;
  if (part.on_npu && factory.loads_contexts) {
    try {
      NpuOpener(part, origin, factory, opened).open();
    } catch (const NpuError& error) {
      if (!factory.allow_cpu || !part.has_file) throw;
      opened.why_on_cpu = error.what();
    }
  }
  if (!opened.session && !part.has_file) {
    throw NpuError("the package is slim, so it runs only on an NPU or the emulator" +
                   (factory.why_no_npu.empty() ? "" : " (" + factory.why_no_npu + ")") +
                   "; for the CPU, use the original model, or make the package without --slim");
  }
  if (!opened.session) opened.session = session_for(origin.model_of(part.file), part, factory);
  if (!opened.why_on_cpu.empty()) {
    opened.notices.push_back(in_quotes(part.file) + " runs on the CPU: " + opened.why_on_cpu);
  }
  opened.info = opened.session->session_info();
  return opened;
}

Opened open_alone(const std::filesystem::path& model, const SessionFactory& factory) {
  const std::u8string file = model.filename().u8string();
  const std::string name(file.begin(), file.end());
  if (std::error_code error; !std::filesystem::is_regular_file(model, error)) {
    throw InputError("cannot load " + in_quotes(model.string()) + ": there is no such file");
  }
  const Reader read = confined(name, [&](const std::string& each) {
    return read_file(model.parent_path() / from_utf8(each));
  });
  const Names companions = companions_of(read(name).bytes);
  return open_lone({name, model, companions, read}, factory);
}

Opened open_alone(const std::string& name, const Reader& reader, const SessionFactory& factory) {
  // The names of a model's companions are relative to the model's folder.
  const std::string folder = name.substr(0, name.find_last_of('/') + 1);
  const Reader beside =
      confined(name, [&](const std::string& each) { return reader(folder + each); });
  std::map<std::string, Blob> held{{name, reader(name)}};
  const Names companions = companions_of(held[name].bytes);
  for (const std::string& each : companions) held.emplace(each, beside(each));
  return open_lone({name, {}, companions, [&](const std::string& each) { return held.at(each); }},
                   factory);
}

}  // namespace wavefold::runtime
