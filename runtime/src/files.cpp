#include "files.h"

#include <zlib.h>

#include <algorithm>
#include <fstream>

#include "onnx_wire.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

constexpr std::uintmax_t kLargestManifest = 16 << 20;

void add_to(FileRecord& record, std::string_view bytes) {
  record.bytes += std::ssize(bytes);
  // zlib's crc32_z takes any length at once, but older Android lacks it.
  constexpr std::size_t kMostAtOnce = 1 << 30;
  for (std::size_t at = 0; at < bytes.size(); at += kMostAtOnce) {
    const std::string_view some = bytes.substr(at, kMostAtOnce);
    record.checksum = static_cast<Index>(
        crc32(record.checksum, reinterpret_cast<const Bytef*>(some.data()), some.size()));
  }
}

/// Holds each file in memory from its check until `release`, since parts share weight files.
class ReadFiles : public PackageFiles {
 public:
  explicit ReadFiles(Reader reader) : reader_(std::move(reader)) {
    const Blob text = reader_(kManifest);
    require_modest_manifest(text.bytes.size());
    set_manifest(text.bytes);
  }

  void release() override { held_.clear(); }

 private:
  void check(const std::string& name, FileRecord record) override {
    if (held_.contains(name)) return;
    Blob blob = reader_(name);
    const std::string why = why_damaged(record_of(blob.bytes), record);
    if (!why.empty()) refuse_file(name, why);
    held_[name] = std::move(blob);
  }

  Blob read(const std::string& name) override { return held_.at(name); }

  Reader reader_;
  std::map<std::string, Blob> held_;
};

}  // namespace

FileRecord record_of(std::string_view bytes) {
  FileRecord record;
  add_to(record, bytes);
  return record;
}

FileRecord record_of(std::istream& file) {
  FileRecord record;
  std::vector<char> block(1 << 16);
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    add_to(record, {block.data(), static_cast<std::size_t>(file.gcount())});
  }
  return record;
}

Blob read_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  const auto text = std::make_shared<std::string>(error ? 0 : size, '\0');
  if (error || !std::ifstream(path, std::ios::binary).read(text->data(), std::ssize(*text))) {
    throw InputError("cannot read " + in_quotes(path.string()));
  }
  return {*text, text};
}

void refuse_file(const std::string& name, const std::string& complaint) {
  throw InputError("the package's file " + in_quotes(name) + " " + complaint +
                   "; copy or make the package again");
}

std::string why_damaged(FileRecord found, FileRecord wanted) {
  if (found.bytes != wanted.bytes) {
    return "is damaged: it has " + std::to_string(found.bytes) + " bytes, not " +
           std::to_string(wanted.bytes);
  }
  return found.checksum == wanted.checksum ? "" : "is damaged: its checksum is wrong";
}

void PackageFiles::require_modest_manifest(std::uintmax_t bytes) {
  if (bytes > kLargestManifest) refuse_file(kManifest, "is too large to be a manifest");
}

void PackageFiles::set_manifest(std::string_view text) {
  manifest_ = read_manifest(text);
  for (const auto& [name, record] : manifest_.files) {
    if (!stays_inside(name)) refuse_file(name, "lies outside its folder");
  }
}

Model PackageFiles::checked_model(const std::string& name) {
  check(name, manifest_.files.at(name));
  Model model{name, path_of(name), companions_of(read(name).bytes),
              [this](const std::string& file) { return read(file); }};
  for (const std::string& file : model.companions) {
    if (!manifest_.files.contains(file)) {
      refuse_file(name, "needs " + in_quotes(file) + ", which the manifest does not list");
    }
    check(file, manifest_.files.at(file));
  }
  return model;
}

std::string PackageFiles::fingerprint() const {
  std::string text;
  for (const auto& [name, record] : manifest_.files) text += fingerprint_of(record);
  return text;
}

std::unique_ptr<PackageFiles> files_from(Reader reader) {
  return std::make_unique<ReadFiles>(std::move(reader));
}

bool stays_inside(const std::string& name) {
  const std::filesystem::path relative = from_utf8(name);
  return !relative.has_root_path() && name.find('\0') == std::string::npos &&
         std::find(relative.begin(), relative.end(), "..") == relative.end();
}

std::string fingerprint_of(FileRecord record) {
  return std::to_string(record.bytes) + "_" + std::to_string(record.checksum) + "_";
}

}  // namespace wavefold::runtime
