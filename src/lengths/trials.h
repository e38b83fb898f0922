// The input shapes at which a model of open length is read, and those at which results are checked.
#pragma once

#include "lengths/lengths.h"

namespace wavefold {

struct Readings {
  Shapes of_sample;  ///< The shape of every input, including inputs that the sample omits.
  std::vector<Shapes> to_try;  ///< Take the first that runs and passes `shows_its_axes`.
};

/// `graph` has not been run. `sample` has the shapes of some of the graph's inputs, or is empty.
/// Throws InputError if a sample lacks an input of open length.
Readings readings_of(Graph graph, const Shapes& open_shapes, const Shapes& sample);

/// Whether every convolution's signal is long enough to be told from an axis of size 1.
bool shows_its_axes(const Graph& graph);

/// The lengths to test: the shortest ones, those around the length that was read and around each
/// threshold, and `longest` times the length that was read. `also` has further such factors.
Trials trials_for(const Graph& graph, const Lengths& lengths, double longest,
                  const std::vector<double>& also = {});

}  // namespace wavefold
