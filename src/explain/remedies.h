// What `optimize` would do about some layers, or why it cannot.
#pragma once

#include <unordered_map>

#include "explain/profile.h"

namespace wavefold {

class Remedies {
 public:
  /// Plans the graph with the cost model alone.
  Remedies(const Profile& profile, const Options& options);

  /// Describes the remedy for `layers`, which lists the heaviest layer first.
  [[nodiscard]] std::string for_layers(const std::vector<std::string>& layers) const;

 private:
  struct Outcome {
    double before = 0;  ///< Modelled microseconds.
    double after = 0;
    bool is_ours = false;  ///< The model is already a result of `optimize`.
    std::optional<Dims> dims;
    const RegionReport* region = nullptr;
    const Refusal* refusal = nullptr;
    const Respelling* respelling = nullptr;
  };

  Result result_;
  std::unordered_map<std::string, Outcome> outcomes_;
};

}  // namespace wavefold
