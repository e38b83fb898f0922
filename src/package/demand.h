// How long the signals are that a package's parts of fixed length must take.
#pragma once

#include "lengths/open_model.h"
#include "padded/range.h"

namespace wavefold {

class Demand {
 public:
  /// Throws InputError for a maximum that names no tensor of open length, or is out of bounds.
  Demand(const OpenModel& model, const std::vector<Observation>& samples,
         const MaxLengths& max_lengths);

  /// In each sample or, with none, where the model was read.
  [[nodiscard]] Shape in_samples(const Length& length) const;
  /// The most that the NPU must take.
  [[nodiscard]] Index most(const Length& length) const;
  /// A value of the symbol from `least` on at which the model runs, and its tiles are full.
  [[nodiscard]] Index rounded(SymbolId symbol, Index least) const;
  /// The ranges to try for padding: for each symbol, up to what is wanted, and then up to each
  /// threshold below that, such as the end of a table of positions. The last has no symbol.
  [[nodiscard]] std::vector<LengthRange> ranges() const;

 private:
  [[nodiscard]] Index most_of(SymbolId symbol) const;

  const OpenModel& model_;
  const std::vector<Observation>& samples_;
  std::vector<std::pair<Length, Index>> maxima_;
};

}  // namespace wavefold
