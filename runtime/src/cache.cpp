#include "cache.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "files.h"

namespace wavefold::runtime {
namespace {

namespace fs = std::filesystem;

// The number is the version of the files' format.
constexpr std::string_view kEntryPrefix = "wavefold-context-1-";
// Enough for several packages, each with a few NPU parts.
constexpr std::size_t kMostEntries = 32;

/// FNV-1a. Unlike std::hash, it is the same in every build.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char letter : text) hash = (hash ^ static_cast<std::uint8_t>(letter)) * 0x100000001B3;
  return hash;
}

/// The folder's files whose names start with `prefix`, the most recently used first.
std::vector<fs::path> entries_in(const fs::path& folder, std::string_view prefix) {
  std::multimap<fs::file_time_type, fs::path, std::greater<>> by_time;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (!at->path().filename().string().starts_with(prefix)) continue;
    std::error_code ignored;
    by_time.emplace(at->last_write_time(ignored), at->path());
  }
  std::vector<fs::path> entries;
  entries.reserve(by_time.size());
  for (const auto& [time, path] : by_time) entries.push_back(path);
  return entries;
}

std::string name_for(const std::string& prefix, const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  return prefix + fingerprint_of(record_of(stream)) + "ctx.onnx";
}

}  // namespace

CacheEntry::CacheEntry(fs::path folder, std::string_view key)
    : folder_(std::move(folder)),
      prefix_(std::string(kEntryPrefix) + std::to_string(stable_hash(key)) + "-") {}

CacheEntry::~CacheEntry() {
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

fs::path CacheEntry::find() const {
  for (const fs::path& entry : entries_in(folder_, prefix_)) {
    if (entry.extension() != ".onnx" || entry.filename() != name_for(prefix_, entry)) continue;
    std::error_code ignored;
    fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
    return entry;
  }
  return {};
}

fs::path CacheEntry::begin_draft() {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  const std::string name = prefix_ + std::to_string(std::random_device()()) + ".draft";
  draft_ = fs::absolute(folder_ / name, ignored);
  // Test the folder now, since ONNX Runtime notices an unwritable folder only after the compile.
  // The test file is then removed, since ONNX Runtime refuses to overwrite a file.
  const bool is_writable = std::ofstream(draft_).is_open();
  fs::remove(draft_, ignored);
  return is_writable ? draft_ : fs::path();
}

bool CacheEntry::commit() {
  const fs::path kept = folder_ / name_for(prefix_, draft_);
  std::error_code error;
  fs::rename(draft_, kept, error);
  if (error) return false;
  std::size_t count = 0;
  for (const fs::path& entry : entries_in(folder_, kEntryPrefix)) {
    const bool is_outdated = entry.filename().string().starts_with(prefix_);
    if (entry != kept && (is_outdated || ++count >= kMostEntries)) fs::remove(entry, error);
  }
  return true;
}

}  // namespace wavefold::runtime
