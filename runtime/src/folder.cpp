#include "folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "text.h"

namespace wavefold::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "manifest.json";
constexpr std::uintmax_t kLargestManifest = 16 << 20;

// zlib's CRC-32, written here so that neither a wheel nor a cross build needs zlib's headers.
// Table k holds the effect of a byte that has k more after it, so eight are taken at a time.
constexpr auto kCrcTables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320);
      table[byte] = crc;
    }
  }
  return tables;
}();

std::uint32_t crc32_of(std::istream& file) {
  std::uint32_t crc = ~0U;
  std::vector<char> block(1 << 16);
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    const auto* byte = reinterpret_cast<const unsigned char*>(block.data());
    const auto* end = byte + file.gcount();
    const auto& t = kCrcTables;
    for (; end - byte >= 8; byte += 8) {
      crc = t[7][(crc & 255) ^ byte[0]] ^ t[6][(crc >> 8 & 255) ^ byte[1]] ^
            t[5][(crc >> 16 & 255) ^ byte[2]] ^ t[4][(crc >> 24) ^ byte[3]] ^ t[3][byte[4]] ^
            t[2][byte[5]] ^ t[1][byte[6]] ^ t[0][byte[7]];
    }
    for (; byte < end; ++byte) crc = t[0][(crc & 255) ^ *byte] ^ (crc >> 8);
  }
  return ~crc;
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
  if (crc32_of(file) != record.crc32) return "its checksum is wrong";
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
