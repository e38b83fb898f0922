// Keeps what a device has compiled, so that an app compiles at its first launch only.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

/// One model's entry in a cache folder, which processes may share. A cached file appears
/// atomically, and has its checksum in its name. Any failure counts as a cache miss, never as an
/// error.
class CacheEntry {
 public:
  /// `key` must contain everything that the compiled model depends on.
  CacheEntry(std::filesystem::path folder, std::string_view key);
  CacheEntry(const CacheEntry&) = delete;
  CacheEntry& operator=(const CacheEntry&) = delete;
  ~CacheEntry();

  /// The file, or an empty path if there is none or it is damaged.
  std::filesystem::path find() const;
  /// Where the engine should write, or an empty path if the folder is not writable.
  std::filesystem::path begin_draft();
  /// Makes the draft the entry. If the cache is full, removes the least recently used entries.
  bool commit();

 private:
  std::filesystem::path folder_;
  std::string prefix_;
  std::filesystem::path draft_;
};

}  // namespace wavefold::runtime
