#include <utility>

#include "counted.h"
#include "files.h"
#include "steps.h"
#include "tensors.h"

namespace wavefold::runtime {
namespace {

std::vector<Tensors> all_pieces(Package::Run& run) {
  std::vector<Tensors> pieces;
  while (std::optional<Tensors> piece = run.next()) pieces.push_back(std::move(*piece));
  return pieces;
}

}  // namespace

struct Package::State {
  std::unique_ptr<PackageFiles> files;
  SessionFactory factory;
  const Manifest& manifest = files->manifest();
  std::map<std::string, Opened> parts;
  std::shared_ptr<Report> report;

  State(std::unique_ptr<PackageFiles> own, SessionFactory engine)
      : files(std::move(own)), factory(std::move(engine)) {
    // The NPU's parts load first, so that an app finds out quickly if the NPU does not start.
    for (const Step& step : manifest.steps) {
      for (const Piece& piece : step.pieces) load(manifest.parts.at(piece.file));
    }
    for (const Step& step : manifest.steps) {
      if (step.kind == Step::Kind::kCall) load(manifest.parts.at(*step.whole));
    }
    files->release();
    begin_report();
  }

  const Opened& open(const Part& part) {
    load(part);
    files->release();
    return parts.at(part.file);
  }

  void load(const Part& part) {
    if (parts.contains(part.file)) return;
    const Origin origin{[this](const std::string& file) { return files->checked_model(file); },
                        [this] { return files->fingerprint(); }, manifest.soc,
                        manifest.qairt_version};
    Opened opened = open_part(part, origin, factory);
    files->require_unchanged();  // The package may have been rewritten during the load.
    parts.emplace(part.file, std::move(opened));
  }

  void begin_report() {
    report = std::make_shared<Report>();
    for (const auto& [file, part] : manifest.parts) {
      report->calls[file] = 0;
      report->microseconds[file] = 0;
    }
    report->calls_to_first_output = report->calls;
  }
};

namespace {

class PackageRun : public Package::Run {
 public:
  PackageRun(std::shared_ptr<Package::State> state, Tensors feeds)
      : state_(std::move(state)), pool_(std::move(feeds)) {}

  std::optional<Tensors> next() override {
    // A run that has thrown has lost a piece, so it must return no further pieces.
    if (std::exchange(has_ended_, true)) return std::nullopt;
    const bool is_first = !last_step_;
    // Reading a mapped file that has shrunk would end the process.
    state_->files->require_not_overwritten();
    if (is_first) run_earlier_steps();
    std::optional<Tensors> piece = last_step_->next();
    if (!piece) return std::nullopt;
    state_->files->require_not_overwritten();
    Tensors outputs;
    for (const std::string& name : state_->manifest.outputs) {
      if (piece->contains(name)) {
        outputs.insert(piece->extract(name));
      } else if (is_first && !outputs.contains(name)) {
        outputs[name] = pool_.at(name);
      }
    }
    if (is_first) report_->calls_to_first_output = report_->calls;
    has_ended_ = false;
    return outputs;
  }

 private:
  void run_earlier_steps() {
    const std::vector<Step>& steps = state_->manifest.steps;
    for (auto step = steps.begin(); step + 1 != steps.end(); ++step) {
      Tensors made = joined(step->timeline.outputs, all_pieces(*start_step(*step, workplace_)));
      for (auto& [name, tensor] : made) pool_[name] = std::move(tensor);
    }
    last_step_ = start_step(steps.back(), workplace_);
  }

  std::shared_ptr<Package::State> state_;
  Tensors pool_;
  std::shared_ptr<Report> report_ = state_->report;
  Workplace workplace_{&state_->manifest, &pool_, report_.get(),
                       [this](const Part& part) -> const Opened& { return state_->open(part); }};
  std::unique_ptr<Package::Run> last_step_;
  bool has_ended_ = false;
};

}  // namespace

Package::Package(const std::filesystem::path& folder, SessionFactory factory)
    : state_(std::make_shared<State>(files_in(folder), std::move(factory))) {}

Package::Package(Reader reader, SessionFactory factory)
    : state_(std::make_shared<State>(files_from(std::move(reader)), std::move(factory))) {}

std::unique_ptr<Package::Run> Package::start(Tensors feeds) {
  check_feeds(inputs(), views_of(feeds));
  require_feeds(names_of(inputs()), feeds);
  state_->begin_report();
  return std::make_unique<PackageRun>(state_, std::move(feeds));
}

Tensors Package::run(Tensors feeds) {
  const std::vector<Signal>& signals = state_->manifest.steps.back().timeline.outputs;
  return joined(signals, all_pieces(*start(std::move(feeds))));
}

void Package::stream(Tensors feeds, const std::function<bool(Tensors)>& receive) {
  const std::unique_ptr<Run> run = start(std::move(feeds));
  while (std::optional<Tensors> piece = run->next()) {
    if (!receive(std::move(*piece))) return;
  }
}

Report Package::report() const {
  Report report = *state_->report;
  for (const auto& [file, part] : state_->parts) report_place(report, part);
  return report;
}

const std::vector<Port>& Package::inputs() const { return state_->manifest.inputs; }
const Names& Package::outputs() const { return state_->manifest.outputs; }
std::optional<Index> Package::sample_rate() const { return state_->manifest.sample_rate; }

}  // namespace wavefold::runtime
