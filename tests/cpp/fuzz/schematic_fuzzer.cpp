#include <algorithm>

#include "../schematic_writer.h"
#include "schematic_target.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

/// Starts from a valid schematic, so that the fuzzer needs no corpus.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned /*seed*/) {
  static const std::string example = wavefold::example_schematic().text();
  if (size > 1 || example.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(example, data);
  return example.size();
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  wavefold::read_and_trace({reinterpret_cast<const char*>(data), size});
  return 0;
}
