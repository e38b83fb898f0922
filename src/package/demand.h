// The signal lengths that a package's parts of fixed length must accept.
#pragma once

#include "lengths/open_model.h"
#include "padded/range.h"

namespace wavefold {

class Demand {
 public:
  /// Throws InputError for a maximum that names no tensor of open length, or is out of bounds.
  Demand(const OpenModel& model, const std::vector<Observation>& samples,
         const MaxLengths& max_lengths);

  /// The value of `length` in each sample or, with no samples, in the run that the model was read
  /// from.
  [[nodiscard]] Shape in_samples(const Length& length) const;
  /// The largest value of `length` that the NPU must accept.
  [[nodiscard]] Index most(const Length& length) const;
  /// A value of the symbol from `least` on at which the model runs, and its tiles are full.
  [[nodiscard]] Index rounded(SymbolId symbol, Index least) const;
  /// The ranges to try for padding. For each symbol, the first range ends at the required length,
  /// and the others end at each threshold below that length, such as the end of a table of
  /// positions. The last range has no symbol.
  [[nodiscard]] std::vector<LengthRange> ranges() const;

 private:
  [[nodiscard]] Index most_of(SymbolId symbol) const;

  const OpenModel& model_;
  const std::vector<Observation>& samples_;
  std::vector<std::pair<Length, Index>> maxima_;
};

}  // namespace wavefold
