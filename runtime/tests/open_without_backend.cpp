// Opens a package with a backend that does not exist, first as by default and then with the CPU
// allowed, and prints what it is told. tests/python/running/test_runtime.py gives it the files.
//
//   open_without_backend DIR QNN_PLUGIN ABSENT_BACKEND
#include <iostream>

#include "wavefold/runtime_ort.h"

namespace rt = wavefold::runtime;

int main(int count, char** words) try {
  if (count != 4) return 2;
  for (const bool allow_cpu : {false, true}) {
    const rt::OrtOptions options{.device = rt::Device::kEmulator,
                                 .qnn_plugin = words[2],
                                 .qnn_options = {{"backend_path", words[3]}, {"soc_model", "57"}},
                                 .allow_cpu = allow_cpu};
    try {
      const rt::Package package(words[1], rt::ort_sessions(options));
      std::cout << "opened: " << package.report().notices.at(0) << "\n";
    } catch (const rt::InputError& error) {
      std::cout << "refused: " << error.what() << "\n";
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
