// A package in a folder, whose files may change while it is open.
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "files.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

namespace fs = std::filesystem;

/// Tells cheaply whether a file may have changed.
struct Stamp {
  std::pair<std::uintmax_t, std::uintmax_t> identity;  ///< The device and inode numbers.
  Index bytes = 0;
  Index status_changed = 0;
  fs::file_time_type written;

  bool operator==(const Stamp&) const = default;
};

bool is_within(const fs::path& folder, const fs::path& file) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

class Folder : public PackageFiles {
 public:
  explicit Folder(const fs::path& path) {
    std::error_code error;
    path_ = fs::canonical(path, error);
    const fs::path manifest_file = error ? fs::path() : fs::canonical(path_ / kManifest, error);
    if (error) {
      throw InputError(in_quotes(path.string()) + " is not a folder with a " + kManifest +
                       "; name one that `wavefold package` wrote");
    }
    // In Hugging Face's cache, each file is a link into the repository's folder "blobs".
    store_ =
        manifest_file.parent_path().filename() == "blobs" ? manifest_file.parent_path() : path_;
    if (const std::string why = why_unusable(kManifest); !why.empty()) refuse_file(kManifest, why);
    require_modest_manifest(stamp_of(kManifest).bytes);
    set_manifest(read_file(manifest_file).bytes);
    for (const auto& [name, record] : manifest().files) files_[name].stamp = stamp_of(name);
  }

  void require_unchanged() override { check_again(false); }
  void require_not_overwritten() override { check_again(true); }

 private:
  struct File {
    Stamp stamp;  ///< As of the file's last check, or else of opening the package.
    /// Kept open once the file is checked, so that no other file can reuse its inode number.
    std::ifstream held;
  };

  fs::path path_of(const std::string& name) const override { return path_ / from_utf8(name); }
  Blob read(const std::string& name) override { return read_file(path_of(name)); }

  Stamp stamp_of(const std::string& name) const {
    const fs::path path = path_ / from_utf8(name);
    std::error_code error;
    Stamp stamp{.written = fs::last_write_time(path, error)};
    if (struct stat status{}; stat(path.string().c_str(), &status) == 0) {
      stamp.identity = {status.st_dev, status.st_ino};
      stamp.bytes = status.st_size;
      stamp.status_changed = status.st_ctime;
    }
    return stamp;
  }

  std::string why_unusable(const std::string& name) const {
    std::error_code error;
    const fs::path real = fs::canonical(path_ / from_utf8(name), error);
    if (error) return "is missing";
    if (!is_within(path_, real) && !is_within(store_, real)) {
      return "is a link to outside its folder";
    }
    return fs::is_regular_file(real, error) ? "" : "is not an ordinary file";
  }

  void check(const std::string& name, FileRecord record) override {
    File& file = files_.at(name);
    const Stamp now = stamp_of(name);
    if (file.held.is_open() && now == file.stamp) return;
    std::string why = why_unusable(name);
    if (why.empty()) why = why_damaged({now.bytes, record.checksum}, record);
    std::ifstream stream;
    if (why.empty()) {
      stream.open(path_of(name), std::ios::binary);
      why = stream ? why_damaged(record_of(stream), record) : "cannot be read";
    }
    if (why.empty()) {
      file = {now, std::move(stream)};
    } else if (now == file.stamp) {
      refuse_file(name, why);
    } else {
      throw InputError("the package's file " + in_quotes(name) +
                       " has changed since the package was opened; open it again");
    }
  }

  void check_again(bool only_in_place) {
    for (const auto& [name, file] : files_) {
      if (!file.held.is_open()) continue;
      if (only_in_place && stamp_of(name).identity != file.stamp.identity) continue;
      check(name, manifest().files.at(name));
    }
  }

  fs::path path_;
  fs::path store_;  ///< The one other folder that links may lead to.
  std::map<std::string, File> files_;
};

}  // namespace

std::unique_ptr<PackageFiles> files_in(const std::filesystem::path& folder) {
  return std::make_unique<Folder>(folder);
}

}  // namespace wavefold::runtime
