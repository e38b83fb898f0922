// Numbers as a report's sentences give them.
#pragma once

#include "htp/schematic.h"

namespace wavefold::words {

/// "16,865"
std::string number(Index value);
/// "1 piece", "75 pieces"
std::string counted(Index count, std::string_view noun);
/// "74%"
std::string percent(double share);
/// "8.4 MB"
std::string bytes(Index count);
/// "8 x 1 x 128": height, width and channels, after the batch if there is one.
std::string piece_shape(const Dims& dims);
/// "a", "a and b", "a, b and c"
std::string listed(const std::vector<std::string>& items);

}  // namespace wavefold::words
