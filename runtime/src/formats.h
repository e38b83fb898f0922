// Reads and validates the two stored formats, which docs/runtime.md defines.
#pragma once

#include "padded.h"

namespace wavefold::runtime {

struct Step {
  enum class Kind : std::uint8_t { kCall, kWindows, kLengths, kStream, kPadded };

  Kind kind = Kind::kCall;
  Timeline timeline;
  Padding padding;  ///< In place of the timeline, in a padded step.
  std::vector<Piece> pieces;
  /// The part that computes the whole step at once: the part of a call, or the pieces' fallback.
  std::optional<std::string> whole;
};

struct FileRecord {
  Index bytes = 0;
  Index checksum = 0;
};

struct Manifest {
  std::string soc;
  std::string qairt_version;
  bool is_slim = false;
  std::optional<Index> sample_rate;
  std::vector<Port> inputs;
  Names outputs;
  std::map<std::string, Part> parts;
  std::map<std::string, FileRecord> files;
  std::vector<Step> steps;
};

struct StreamFormat {
  Index step = 0;
  Index delay = 0;
  Timeline timeline;
  Piece piece;
};

Manifest read_manifest(std::string_view text);
StreamFormat read_stream_format(std::string_view text);

}  // namespace wavefold::runtime
