// Records a part's calls in a report.
#pragma once

#include <chrono>
#include <utility>

#include "opening.h"

namespace wavefold::runtime {

inline void report_fallback(Report& report, const std::string& why) {
  report.fallback_reason += (std::exchange(report.used_fallback, true) ? ". " : "") + why;
}

inline void report_place(Report& report, const Opened& part) {
  report.ran_on[part.file] = part.info.runs_on;
  report.ops_off_chip[part.file] = part.info.ops_off_chip;
  report.notices.insert(report.notices.end(), part.notices.begin(), part.notices.end());
}

/// A part's session, with each call counted and timed.
class Counted : public Session {
 public:
  Counted(const Opened& part, Report& report) : part_(&part), report_(&report) {}

  Tensors run(const Tensors& inputs) override {
    Tensors outputs;
    run_into(inputs, outputs);
    return outputs;
  }

  void run_into(const Tensors& inputs, Tensors& outputs) override {
    ++report_->calls[part_->file];
    if (!part_->why_on_cpu.empty() && !report_->used_fallback) {
      report_fallback(*report_, part_->why_on_cpu);
    }
    const auto start = std::chrono::steady_clock::now();
    part_->session->run_into(inputs, outputs);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    report_->microseconds[part_->file] += time.count();
  }

 private:
  const Opened* part_;
  Report* report_;
};

}  // namespace wavefold::runtime
