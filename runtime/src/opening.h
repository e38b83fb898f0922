// Chooses what a part is loaded from (the cache, its context or its plain file), and on which
// device.
#pragma once

#include "wavefold/runtime.h"

namespace wavefold::runtime {

/// Where a part's files come from.
struct Origin {
  std::function<Model(const std::string& file)> model_of;
  std::function<std::string()> fingerprint;  ///< Changes if any of the files changes.
  /// The chip that the contexts were compiled for, and the QAIRT version that compiled them.
  std::string soc;
  std::string qairt_version;
};

struct Opened {
  std::string file;
  std::unique_ptr<Session> session;
  SessionInfo info;
  std::string why_on_cpu;  ///< Empty, unless the part was meant for the NPU and is not on it.
  std::vector<std::string> notices;
};

Opened open_part(const Part& part, const Origin& origin, const SessionFactory& factory);

/// Opens a model that is not in a package, on the NPU if the factory has one.
Opened open_alone(const std::filesystem::path& model, const SessionFactory& factory);
Opened open_alone(const std::string& name, const Reader& reader, const SessionFactory& factory);

}  // namespace wavefold::runtime
