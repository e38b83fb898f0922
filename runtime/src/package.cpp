#include <charconv>
#include <utility>

#include "folder.h"
#include "steps.h"
#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

/// Major, minor and patch. What follows them names a build.
std::array<Index, 3> release_of(const std::string& version) {
  std::array<Index, 3> numbers{};
  const char* at = version.data();
  const char* end = at + version.size();
  for (Index& number : numbers) {
    at = std::from_chars(at, end, number).ptr;
    if (at != end) ++at;
  }
  return numbers;
}

std::vector<Tensors> all_pieces(Package::Run& run) {
  std::vector<Tensors> pieces;
  while (std::optional<Tensors> piece = run.next()) pieces.push_back(std::move(*piece));
  return pieces;
}

}  // namespace

struct Package::State {
  Folder folder;
  SessionFactory factory;
  Manifest manifest = folder.checked_manifest();
  std::map<std::string, std::unique_ptr<Session>> sessions;
  std::vector<std::string> notices;
  std::shared_ptr<Report> report;

  Session& session_of(const Part& part) {
    std::unique_ptr<Session>& session = sessions[part.file];
    if (!session) session = open(part);
    return *session;
  }

  std::unique_ptr<Session> open(const Part& part) {
    folder.require_unchanged();
    const bool has_context = part.context && factory.loads_contexts;
    std::string why_afresh;
    std::unique_ptr<Session> session = has_context ? open_context(part, why_afresh) : nullptr;
    if (!session) session = factory.open(folder.path_of(part.file), part);
    folder.require_unchanged();  // It may have been packaged again while the part was loading.
    if (const std::string why = session->why_on_cpu(); !why.empty()) {
      notices.push_back(in_quotes(part.file) + " runs on the CPU: " + why);
    } else if (has_context && !why_afresh.empty()) {
      notices.push_back("compiled " + in_quotes(part.file) + " afresh, in place of " +
                        in_quotes(*part.context) + ": " + why_afresh);
    }
    return session;
  }

  std::unique_ptr<Session> open_context(const Part& part, std::string& why_not) const {
    if (!factory.qairt_version.empty() &&
        release_of(manifest.qairt_version) > release_of(factory.qairt_version)) {
      why_not = "it was compiled by QAIRT " + manifest.qairt_version + ", and this is " +
                factory.qairt_version;
      return nullptr;
    }
    try {
      return factory.open(folder.path_of(*part.context), part);
    } catch (const InputError& error) {
      why_not = error.what();
      return nullptr;
    }
  }

  void begin_report() {
    report = std::make_shared<Report>();
    for (const auto& [file, part] : manifest.parts) report->calls[file] = 0;
    report->calls_to_first_output = report->calls;
  }
};

namespace {

class PackageRun : public Package::Run {
 public:
  PackageRun(std::shared_ptr<Package::State> state, Tensors feeds)
      : state_(std::move(state)), pool_(std::move(feeds)) {}

  std::optional<Tensors> next() override {
    // A run that has thrown has lost a piece, so it must give no more.
    if (std::exchange(has_ended_, true)) return std::nullopt;
    const bool is_first = !last_step_;
    // Reading a mapped file that has shrunk would end the process.
    state_->folder.require_not_overwritten();
    if (is_first) run_earlier_steps();
    std::optional<Tensors> piece = last_step_->next();
    if (!piece) return std::nullopt;
    state_->folder.require_not_overwritten();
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
                       [this](const Part& part) -> Session& { return state_->session_of(part); }};
  std::unique_ptr<Package::Run> last_step_;
  bool has_ended_ = false;
};

}  // namespace

Package::Package(const std::filesystem::path& folder, SessionFactory factory)
    : state_(std::make_shared<State>(State{Folder(folder), std::move(factory)})) {
  const Manifest& manifest = state_->manifest;
  for (const Step& step : manifest.steps) {
    if (step.kind == Step::Kind::kCall) state_->session_of(manifest.parts.at(*step.whole));
    for (const Piece& piece : step.pieces) state_->session_of(manifest.parts.at(piece.file));
  }
  state_->begin_report();
}

std::unique_ptr<Package::Run> Package::start(Tensors feeds) {
  check_feeds(inputs(), feeds);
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
  report.notices = state_->notices;
  return report;
}

const std::vector<Port>& Package::inputs() const { return state_->manifest.inputs; }
const Names& Package::outputs() const { return state_->manifest.outputs; }
std::optional<Index> Package::sample_rate() const { return state_->manifest.sample_rate; }

}  // namespace wavefold::runtime
