// Reads a package's files from a folder or a Reader, and checks that they are intact.
#pragma once

#include <iosfwd>

#include "formats.h"

namespace wavefold::runtime {

FileRecord record_of(std::string_view bytes);
FileRecord record_of(std::istream& file);
/// The record as text that may stand in a file's name.
std::string fingerprint_of(FileRecord record);
/// Whether the relative path stays inside the folder that it starts from.
bool stays_inside(const std::string& name);
/// Throws InputError if the file cannot be read.
Blob read_file(const std::filesystem::path& path);

[[noreturn]] void refuse_file(const std::string& name, const std::string& complaint);
/// Describes how `found` differs from `wanted`. Empty if they match.
std::string why_damaged(FileRecord found, FileRecord wanted);

class PackageFiles {
 public:
  static constexpr const char* kManifest = "manifest.json";

  virtual ~PackageFiles() = default;

  const Manifest& manifest() const { return manifest_; }
  /// Checks the model's file, and the files that it refers to, against the manifest.
  Model checked_model(const std::string& name);
  /// A text that changes if any file's size or checksum does. It comes from the manifest alone.
  std::string fingerprint() const;

  /// Throws InputError unless each file that was checked is still as it was then.
  virtual void require_unchanged() {}
  /// Throws InputError if a file was overwritten in place, since an engine may have mapped it.
  /// Deleting or replacing a file is harmless, since an existing mapping keeps the old contents.
  virtual void require_not_overwritten() {}
  /// Frees the files that were kept in memory for loading the next part.
  virtual void release() {}

 protected:
  static void require_modest_manifest(std::uintmax_t bytes);
  void set_manifest(std::string_view text);

 private:
  /// Throws InputError unless the file is as recorded.
  virtual void check(const std::string& name, FileRecord record) = 0;
  /// Returns the contents of a file, which must have passed `check`.
  virtual Blob read(const std::string& name) = 0;
  virtual std::filesystem::path path_of(const std::string& /*name*/) const { return {}; }

  Manifest manifest_;
};

std::unique_ptr<PackageFiles> files_in(const std::filesystem::path& folder);
std::unique_ptr<PackageFiles> files_from(Reader reader);

}  // namespace wavefold::runtime
