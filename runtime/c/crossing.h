// Turns the C API's structs into the runtime's, and back.
#pragma once

#include "wavefold/runtime_c.h"
#include "wavefold/runtime_ort.h"

namespace wavefold::runtime {

template <class Pointer>
Pointer not_null(Pointer pointer, const char* what) {
  if (pointer == nullptr) throw InputError(std::string(what) + " is null");
  return pointer;
}

OrtOptions options_of(const wavefold_option* options);
Reader reader_of(const wavefold_reader* reader);
Reader reader_of(const wavefold_file* files, std::size_t count);

/// Fills `views`. It allocates only if `count` exceeds their capacity.
void view_each(const wavefold_tensor* tensors, std::size_t count, std::vector<TensorView>& views);

/// Describes tensors without copying them. It allocates only for more tensors than it held before.
class LentTensors {
 public:
  /// The tensors that `order` names, skipping any that are missing.
  wavefold_tensors lend(const Tensors& tensors, const Names& order);
  wavefold_tensors lend(const std::vector<Port>& ports);

 private:
  std::vector<wavefold_tensor> items_;
};

class LentReport {
 public:
  wavefold_report lend(Report report);

 private:
  Report report_;
  std::vector<wavefold_part_report> parts_;
  std::vector<const char*> notices_;
};

}  // namespace wavefold::runtime
