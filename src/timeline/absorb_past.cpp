#include <algorithm>

#include "timeline/simplify.h"

namespace wavefold {
namespace {

bool is_crop(const Region& region, const Step& step) {
  const auto* retime = step.as<Retime>();
  return retime != nullptr && !has_past(step) && retime->delay <= 0 &&
         region.signals[step.output].length - retime->delay <=
             region.signals[step.inputs[0]].length;
}

class PastAbsorber {
 public:
  explicit PastAbsorber(Region& region) : region_(region), uses_(region), steps_(region.steps) {}

  void run() {
    region_.steps.clear();
    for (const Step& step : steps_) {
      if (!absorb_into_conv(step) && !absorb_into_crop(step)) region_.steps.push_back(step);
    }
    remove_dead_steps(region_);
  }

 private:
  [[nodiscard]] Index length(SignalId id) const { return region_.signals[id].length; }

  [[nodiscard]] const Step* writer_of(SignalId id) const {
    return uses_.producer[id] < 0 ? nullptr : &steps_[uses_.producer[id]];
  }

  /// The JoinTime step that wrote `id` by putting an entry of the region, or a crop, ahead of a
  /// signal. Null if there is none.
  [[nodiscard]] const Step* join_behind(SignalId id) const {
    const Step* join = writer_of(id);
    if (join == nullptr || join->as<JoinTime>() == nullptr || join->inputs.size() != 2)
      return nullptr;
    const Step* maker = writer_of(join->inputs[0]);
    const auto keeps_grid = [&](SignalId part) {
      return region_.signals[part].grid == region_.signals[id].grid;
    };
    const bool is_given = maker == nullptr || is_crop(region_, *maker);
    return is_given && std::ranges::all_of(join->inputs, keeps_grid) ? join : nullptr;
  }

  void mark_past(const Step& join) {
    if (uses_.only_reader(join.inputs[0]) >= 0)
      region_.signals[join.inputs[0]].state_of = join.inputs[1];
  }

  bool absorb_into_conv(Step step) {
    auto* conv = std::get_if<Convolve>(&step.operation);
    if (conv == nullptr) return false;
    SignalId source = step.inputs[0];
    Index skipped = 0;
    if (const Step* crop = writer_of(source); crop != nullptr && is_crop(region_, *crop)) {
      const auto [begin, end] = samples_read(conv->taps, {0, length(step.output)});
      if (begin < 0 || end > length(source)) return false;
      skipped = -crop->as<Retime>()->delay;
      source = crop->inputs[0];
    }
    const Step* join = join_behind(source);
    if (join == nullptr) return false;
    conv->taps.offset += (skipped - length(join->inputs[0])) * conv->taps.upsample;
    step.inputs = {join->inputs[1], join->inputs[0]};
    region_.steps.push_back(std::move(step));
    mark_past(*join);
    return true;
  }

  bool absorb_into_crop(const Step& step) {
    const Step* join = is_crop(region_, step) ? join_behind(step.inputs[0]) : nullptr;
    if (join == nullptr) return false;
    const SignalId past = join->inputs[0];
    const SignalId x = join->inputs[1];
    const Index begin = -step.as<Retime>()->delay - length(past);
    const Index end = begin + length(step.output);
    if (end <= 0) return false;
    const auto only_joins = [&](Index reader) { return steps_[reader].as<JoinTime>() != nullptr; };
    const bool is_state = end == length(x) && length(step.output) == length(past) &&
                          std::ranges::all_of(uses_.readers[step.output], only_joins);
    if (is_state) region_.signals[step.output].state_of = x;
    if (begin >= 0) {
      region_.steps.push_back({Retime{.delay = -begin}, {x}, step.output, step.layer});
    } else if (!is_state) {
      region_.steps.push_back({Retime{.delay = -begin}, {x, past}, step.output, step.layer});
    } else {
      Signal older = region_.signals[step.output];
      older.length = -begin;
      const SignalId kept = region_.add(older);
      region_.steps.push_back({Retime{.delay = -length(x)}, {past}, kept, step.layer});
      region_.steps.push_back({JoinTime(), {kept, x}, step.output, step.layer});
    }
    mark_past(*join);
    return true;
  }

  Region& region_;
  Uses uses_;
  std::vector<Step> steps_;
};

}  // namespace

void absorb_past(Region& region) { PastAbsorber(region).run(); }

}  // namespace wavefold
