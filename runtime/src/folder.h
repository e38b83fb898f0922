// A package's folder: what lies inside it, and whether that is whole.
#pragma once

#include <fstream>

#include "formats.h"

namespace wavefold::runtime {

class Folder {
 public:
  explicit Folder(const std::filesystem::path& path);

  /// Reads the manifest, and checks every file against it.
  Manifest checked_manifest();
  /// Throws InputError unless each name still leads to what was checked, as loading a part needs.
  void require_unchanged();
  /// Throws InputError if a file was written over in place, since an engine may have mapped it.
  /// A file that was deleted or replaced by another stays as it was for whoever has it mapped.
  void require_not_overwritten();
  /// Throws InputError unless `name` is an ordinary file inside the folder.
  std::filesystem::path path_of(const std::string& name) const;

 private:
  /// Tells cheaply whether a file may have changed.
  struct Stamp {
    std::pair<std::uintmax_t, std::uintmax_t> identity;  ///< Its device, and its number there.
    Index bytes = 0;
    Index status_changed = 0;
    std::filesystem::file_time_type written;

    bool operator==(const Stamp&) const = default;
  };

  struct Checked {
    FileRecord record;
    Stamp stamp;
    std::ifstream held;  ///< While it is open, no other file can get its identity.
  };

  Stamp stamp_of(const std::string& name) const;
  /// Gives what is wrong with the file, or else nothing, and then remembers it as it is now.
  std::string check(const std::string& name, FileRecord record);
  void check_again(bool only_in_place);

  std::filesystem::path path_;
  std::map<std::string, Checked> files_;
};

}  // namespace wavefold::runtime
