// The input shapes at which a model of open length is read, and those at which results are checked.
#pragma once

#include "lengths/lengths.h"

namespace wavefold {

struct Readings {
  Shapes of_sample;            ///< Each input's, also of those that the sample leaves out.
  std::vector<Shapes> to_try;  ///< Take the first that runs and passes `shows_its_axes`.
};

/// `graph` has not been run. `sample` has the shapes of some of its inputs, or of none. Throws
/// InputError if it lacks an input of open length.
Readings readings_of(Graph graph, const Shapes& open_shapes, const Shapes& sample);

/// Whether every convolution's signal is long enough to be told from an axis of size 1.
bool shows_its_axes(const Graph& graph);

/// The shortest lengths, those around the one that was read and around each threshold, and one that
/// is `longest` times as long. `also` has further such factors.
Trials trials_for(const Graph& graph, const Lengths& lengths, double longest,
                  const std::vector<double>& also = {});

}  // namespace wavefold
