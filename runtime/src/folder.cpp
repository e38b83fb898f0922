#include "folder.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <fstream>

#include "text.h"

namespace wavefold::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "manifest.json";
constexpr std::uintmax_t kLargestManifest = 16 << 20;

Index crc32_of(std::istream& file) {
  uLong crc = 0;
  std::vector<char> block(1 << 16);
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(block.data()), file.gcount());
  }
  return static_cast<Index>(crc);
}

[[noreturn]] void refuse_file(const std::string& name, const std::string& complaint) {
  throw InputError("the package's file " + in_quotes(name) + " " + complaint +
                   "; copy or make the package again");
}

fs::path from_utf8(const std::string& name) { return std::u8string(name.begin(), name.end()); }

std::ifstream opened(const fs::path& path, const std::string& name) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot read the package's file " + in_quotes(name));
  return file;
}

}  // namespace

Folder::Folder(const fs::path& path) {
  std::error_code error;
  path_ = fs::canonical(path, error);
  if (error || !fs::exists(path_ / kManifest, error)) {
    throw InputError(in_quotes(path.string()) + " is not a folder with a " + kManifest +
                     "; name one that `wavefold package` wrote");
  }
}

fs::path Folder::path_of(const std::string& name) const {
  const fs::path relative = from_utf8(name);
  if (relative.has_root_path() || name.find('\0') != std::string::npos ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    refuse_file(name, "lies outside its folder");
  }
  std::error_code error;
  const fs::path real = fs::canonical(path_ / relative, error);
  if (error) refuse_file(name, "is missing");
  if (std::mismatch(path_.begin(), path_.end(), real.begin(), real.end()).first != path_.end()) {
    refuse_file(name, "is a link to outside its folder");
  }
  if (!fs::is_regular_file(real, error)) refuse_file(name, "is not an ordinary file");
  return path_ / relative;
}

Manifest Folder::checked_manifest() {
  const std::uintmax_t size = fs::file_size(path_of(kManifest));
  if (size > kLargestManifest) refuse_file(kManifest, "is too large to be a manifest");
  std::string text(size, '\0');
  opened(path_of(kManifest), kManifest).read(text.data(), std::ssize(text));
  Manifest manifest = read_manifest(text);
  for (const auto& [name, record] : manifest.files) {
    if (const std::string why = check(name, record); !why.empty()) {
      refuse_file(name, "is damaged: " + why);
    }
  }
  return manifest;
}

Folder::Stamp Folder::stamp_of(const std::string& name) const {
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

std::string Folder::check(const std::string& name, FileRecord record) {
  const fs::path path = path_of(name);
  const Stamp stamp = stamp_of(name);
  if (const auto bytes = static_cast<Index>(fs::file_size(path)); bytes != record.bytes) {
    return "it has " + std::to_string(bytes) + " bytes, not " + std::to_string(record.bytes);
  }
  std::ifstream file = opened(path, name);
  if (crc32_of(file) != record.checksum) return "its checksum is wrong";
  files_[name] = {record, stamp, std::move(file)};
  return {};
}

void Folder::check_again(bool only_in_place) {
  for (const auto& [name, file] : files_) {
    const Stamp now = stamp_of(name);
    if (now == file.stamp || (only_in_place && now.identity != file.stamp.identity)) continue;
    if (now.bytes != file.stamp.bytes || !check(name, file.record).empty()) {
      throw InputError("the package's file " + in_quotes(name) +
                       " has changed since the package was opened; open it again");
    }
  }
}

void Folder::require_unchanged() { check_again(false); }
void Folder::require_not_overwritten() { check_again(true); }

}  // namespace wavefold::runtime
