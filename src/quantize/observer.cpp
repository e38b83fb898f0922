#include "quantize/observer.h"

namespace wavefold {

void Observer::add(TensorId id, Index bytes, Look look) {
  looks_[id].push_back(std::move(look));
  bytes_ += bytes;
}

void Observer::watch(TensorId id, Look look) {
  add(id, element_count(*graph_.tensors[id].shape) * Index{sizeof(float)}, std::move(look));
  if (is_full()) run();
}

bool Observer::is_full() const {
  // A large graph is observed in several passes, each of which holds about this many bytes.
  constexpr Index kBytesInAPass = Index{1} << 29;
  return bytes_ >= kBytesInAPass;
}

void Observer::run() {
  if (looks_.empty()) return;
  Graph probe = graph_;
  probe.outputs.clear();
  for (const auto& [id, looks] : looks_) probe.outputs.push_back(id);
  remove_dead_nodes(probe);
  const auto session = samples_.open(std::make_shared<const Graph>(std::move(probe)));
  for (Index run = 0; run < samples_.calibrating_runs; ++run) show(session(run));
  looks_.clear();
  bytes_ = 0;
}

void Observer::show(const std::vector<Bytes>& outputs) const {
  std::size_t position = 0;
  for (const auto& [id, looks] : looks_) {
    const auto bytes = outputs.at(position++).view;
    const std::span values(reinterpret_cast<const float*>(bytes.data()),
                           bytes.size() / sizeof(float));
    const Tensor& tensor = graph_.tensors[id];
    if (std::ssize(values) != element_count(*tensor.shape)) {
      throw InputError("the model states the shape " + to_string(*tensor.shape) + " for '" +
                       tensor.name + "', but a sample gives another; export it again");
    }
    for (const Look& look : looks) look(values);
  }
}

}  // namespace wavefold
