// A package's folder: what lies inside it, and whether that is whole.
#pragma once

#include "formats.h"

namespace wavefold::runtime {

class Folder {
 public:
  explicit Folder(const std::filesystem::path& path);

  /// Reads the manifest, and checks every file against it.
  Manifest checked_manifest() const;
  /// Throws InputError unless `name` is an ordinary file inside the folder.
  std::filesystem::path path_of(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace wavefold::runtime
