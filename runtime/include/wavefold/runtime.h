// Runs wavefold's packages and streams on any engine that can be wrapped as a Session.
// Use each object from one thread at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace wavefold::runtime {

/// A wrong input or a damaged file. The message names the cause and the remedy.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The NPU is missing, does not start, or refuses a model.
class NpuError : public InputError {
 public:
  using InputError::InputError;
};

using Index = std::int64_t;
using Shape = std::vector<Index>;
using Names = std::vector<std::string>;

/// ONNX's codes for element types.
enum class Type : std::uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
};

/// NumPy's name for the type. Throws InputError for a code that Type does not list.
std::string name_of(Type type);

struct Tensor {
  Type type = Type::kFloat32;
  Shape shape;
  std::vector<std::byte> bytes;  ///< Row-major, with no gaps.
};

using Tensors = std::map<std::string, Tensor>;

Tensor zeros(Type type, Shape shape);

/// A named tensor whose memory is the caller's.
struct TensorView {
  std::string_view name;
  Type type = Type::kFloat32;
  std::span<const Index> shape;
  std::span<const std::byte> bytes;
};

/// An input or an output, as a model declares it.
struct Port {
  std::string name;
  Type type = Type::kFloat32;
  std::optional<Shape> shape;  ///< An axis of any length is -1.
};

/// What an engine knows of a model that it has loaded.
struct SessionInfo {
  std::string runs_on = "unknown";  ///< "cpu", "npu" or "emulator".
  Index ops_off_chip = 0;           ///< How many ops fell back to the CPU.
  std::string stream_metadata;      ///< See kStreamMetadata.
  std::optional<std::vector<Port>> inputs;
};

/// One loaded model. Exceptions that a session throws reach the caller unchanged.
class Session {
 public:
  virtual ~Session() = default;
  /// Returns every output of the model.
  virtual Tensors run(const Tensors& inputs) = 0;
  /// Like `run`, but `outputs` holds the previous call's tensors. Reuse their memory, so that a
  /// stream need not allocate.
  virtual void run_into(const Tensors& inputs, Tensors& outputs) { outputs = run(inputs); }
  virtual SessionInfo session_info() const { return {}; }
};

/// One ONNX file of a package.
struct Part {
  std::string file;
  bool on_npu = false;
  Names inputs;
  Names outputs;
  std::optional<std::string> context;  ///< The QNN context file: this part, compiled ahead of time.
  std::optional<double> estimate_us;
  /// Context files for the package's other chips, by chip name.
  std::map<std::string, std::string> other_contexts;
  bool has_file = true;  ///< False in a slim package, which holds only the contexts.
};

/// A file's bytes, which stay valid for as long as a copy of `owner` lives.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Returns the file with this name, such as one of an APK's assets, or throws InputError. The
/// runtime releases each Blob once the parts that need it have loaded.
using Reader = std::function<Blob(const std::string& name)>;

/// An ONNX file for an engine to load.
struct Model {
  std::string name;
  std::filesystem::path path;  ///< Empty if the file is available only through `read`.
  Names companions;  ///< The files that the model refers to: its weights, or a context's binary.
  /// Reads the model or a companion. The function is valid until SessionFactory::load returns.
  Reader read;
  bool for_npu = false;
  /// If not empty, the engine saves the compiled model at this path, as one file that it can load.
  std::filesystem::path keep_at;
};

struct SessionFactory {
  /// Loads `path`, which is the part's plain ONNX file or its context. If loading a context throws
  /// InputError, the function is called again with the plain file.
  std::function<std::unique_ptr<Session>(const std::filesystem::path& path, const Part& part)> open;
  bool loads_contexts = false;
  /// The device's QAIRT version, such as "2.51.0". If empty, every context is tried.
  std::string qairt_version;

  /// Replaces `open` if set. It is required with a Reader, and for the members below.
  std::function<std::unique_ptr<Session>(const Model& model, const Part& part)> load;
  /// Caches the models that the device compiles. Empty for no cache.
  std::filesystem::path cache_folder;
  /// Any other settings whose change must invalidate the cache.
  std::string compile_settings;
  std::string soc;  ///< The device's chip, such as "SM8650". If empty, the system is queried.
  bool allow_cpu = false;  ///< Whether a part is loaded for the CPU after an NpuError.
  /// The reason to report if the NPU was requested and the engine has none.
  std::string why_no_npu;
};

struct Report {
  std::map<std::string, Index> calls;  ///< How often each part ran, by its file.
  std::map<std::string, Index> calls_to_first_output;
  bool used_fallback = false;  ///< Whether the CPU did the work of a step's NPU parts.
  std::string fallback_reason;
  std::vector<std::string> notices;
  std::map<std::string, std::string> ran_on;   ///< SessionInfo::runs_on of each loaded part.
  std::map<std::string, Index> ops_off_chip;   ///< Likewise.
  std::map<std::string, double> microseconds;  ///< The total time of each part's calls.
};

/// A folder that `wavefold package` wrote.
class Package {
 public:
  /// A lazy run, which computes only when `next` is called. It may outlive its Package.
  class Run {
   public:
    virtual ~Run() = default;
    /// The next piece of the outputs, or nothing after the last.
    virtual std::optional<Tensors> next() = 0;
  };

  /// Opens every part except the CPU fallbacks, which are loaded on first use. Each file is checked
  /// when it is loaded. A run throws InputError if a file that it needs has changed since then.
  Package(const std::filesystem::path& folder, SessionFactory factory);
  /// Opens a package whose files come from `reader`, which is kept to load the fallbacks later.
  Package(Reader reader, SessionFactory factory);

  /// Returns the same outputs as the original model.
  Tensors run(Tensors feeds);
  /// Passes the outputs to `receive` piece by piece, until `receive` returns false. An output that
  /// is finished before the last step arrives whole, with the first piece.
  void stream(Tensors feeds, const std::function<bool(Tensors piece)>& receive);
  /// Like `stream`, for a caller that would rather pull the pieces.
  std::unique_ptr<Run> start(Tensors feeds);

  /// The report of the most recent run, which may still be in progress.
  Report report() const;
  const std::vector<Port>& inputs() const;
  const Names& outputs() const;
  std::optional<Index> sample_rate() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

/// The key, in a model's ONNX metadata, of the JSON that Stream takes.
inline constexpr const char* kStreamMetadata = "wavefold.stream";

/// A model that `wavefold stream` wrote.
class Stream {
 public:
  /// If the model's `inputs` are given, a missing or unknown input is rejected before it reaches
  /// the session.
  Stream(std::unique_ptr<Session> session, std::string_view metadata,
         const std::optional<std::vector<Port>>& inputs = std::nullopt);
  /// Loads the model. The factory's sessions must implement `session_info`.
  Stream(const std::filesystem::path& model, const SessionFactory& factory);
  Stream(const std::string& name, const Reader& reader, const SessionFactory& factory);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Takes any number of samples, and returns the output samples that are ready, which may be none.
  /// An input that is not a signal keeps its value until it is fed again. If the session throws, or
  /// memory runs out, the stream is reset.
  Tensors push(const Tensors& feeds);
  /// Ends the signal, returns the remaining output, and resets the stream. If the result cannot be
  /// exact at this length, it throws InputError and changes nothing, so that the missing samples
  /// can be pushed.
  Tensors flush();
  /// Forgets the signal so far.
  void reset();

  /// `push` and `flush` for an audio thread. The result is valid until the next call. Once a step
  /// has run, a push that is no longer than an earlier one allocates nothing outside the session.
  const Tensors& push_borrowed(std::span<const TensorView> feeds);
  const Tensors& flush_borrowed();

  /// The report of all calls since the stream was opened. It lists one part.
  Report report() const;

  Index step() const;   ///< In samples of the clock input.
  Index delay() const;  ///< Likewise.
  /// The signal inputs, and the other inputs if the constructor was given them.
  const std::vector<Port>& inputs() const;
  Names outputs() const;
  /// The names of the tensors that the session must return: the outputs, then the state.
  Names session_outputs() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// How an output of a model that `wavefold optimize` wrote depends on an input.
struct Window {
  std::string input;
  std::string output;
  Index input_axis = 0;
  Index output_axis = 0;
  Index input_hop = 1;
  Index output_hop = 1;
  Index left_context = 0;
  Index right_context = 0;
  std::string inexact_because;
};

/// A model that `wavefold optimize` wrote, run in overlapping windows that join exactly.
class WindowedModel {
 public:
  /// `inputs` and `outputs` are the model's; their types are not read.
  WindowedModel(std::unique_ptr<Session> session, const std::vector<Window>& windows,
                const std::vector<Port>& inputs, const std::vector<Port>& outputs);

  /// Returns each output over the whole signal. If the result cannot be exact, it throws InputError
  /// or, with `exact` false, pads with zeros.
  Tensors run(const Tensors& feeds, bool exact = true);

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace wavefold::runtime
