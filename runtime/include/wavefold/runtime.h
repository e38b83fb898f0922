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

/// An input or an output, as a model declares it.
struct Port {
  std::string name;
  Type type = Type::kFloat32;
  std::optional<Shape> shape;  ///< An axis of any length is -1.
};

/// One loaded model. What it throws reaches the caller as it is.
class Session {
 public:
  virtual ~Session() = default;
  /// Gives every output of the model.
  virtual Tensors run(const Tensors& inputs) = 0;
  /// Empty, unless the model was meant for the NPU and the CPU runs all of it.
  virtual std::string why_on_cpu() const { return {}; }
};

/// One ONNX file of a package.
struct Part {
  std::string file;
  bool on_npu = false;
  Names inputs;
  Names outputs;
  std::optional<std::string> context;  ///< The same, compiled ahead.
  std::optional<double> estimate_us;
};

struct SessionFactory {
  /// Loads `path`, which is the part's plain file or its context. If that throws InputError for a
  /// context, the plain file is asked for next.
  std::function<std::unique_ptr<Session>(const std::filesystem::path& path, const Part& part)> open;
  bool loads_contexts = false;
  std::string qairt_version;  ///< Such as "2.51.0". If it is empty, every context is tried.
};

struct Report {
  std::map<std::string, Index> calls;  ///< How often each part ran, by its file.
  std::map<std::string, Index> calls_to_first_output;
  bool used_fallback = false;  ///< Whether the CPU did the work of a step's NPU parts.
  std::string fallback_reason;
  std::vector<std::string> notices;
};

/// A folder that `wavefold package` wrote.
class Package {
 public:
  /// A run that does its work only when asked. It may outlive its Package.
  class Run {
   public:
    virtual ~Run() = default;
    /// The next piece of the outputs, or nothing after the last.
    virtual std::optional<Tensors> next() = 0;
  };

  /// Checks every file, and opens every part but the fallbacks, which wait until they are needed.
  /// A run throws InputError if a file that it still has to read has changed since.
  Package(const std::filesystem::path& folder, SessionFactory factory);

  /// What the original model returns.
  Tensors run(Tensors feeds);
  /// The same, piece by piece, until `receive` returns false. Outputs that an earlier step than
  /// the last makes come whole, with the first piece.
  void stream(Tensors feeds, const std::function<bool(Tensors piece)>& receive);
  /// The same pieces, for a caller that would rather pull them.
  std::unique_ptr<Run> start(Tensors feeds);

  /// Of the run that started last, so far.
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
  /// With the model's `inputs`, a missing or unknown one is refused before the session sees it.
  Stream(std::unique_ptr<Session> session, std::string_view metadata,
         const std::optional<std::vector<Port>>& inputs = std::nullopt);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  /// Takes any number of samples, and gives those that are ready, which may be none. An input that
  /// is not a signal is kept until it is replaced. If the session throws, or memory runs out, the
  /// stream is reset.
  Tensors push(Tensors feeds);
  /// Ends the signal, gives the rest, and resets. If the length cannot be exact it throws
  /// InputError and changes nothing, so that the missing samples can be pushed.
  Tensors flush();
  /// Forgets the signal so far.
  void reset();

  Index step() const;   ///< In samples of the clock input.
  Index delay() const;  ///< Likewise.
  /// The signals, and the other inputs if the constructor was given them.
  const std::vector<Port>& inputs() const;
  Names outputs() const;
  /// What the session must give: the outputs, then the state.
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

  /// Each output over the whole signal. Where that cannot be exact, it throws InputError, or with
  /// `exact` false pads with zeros.
  Tensors run(const Tensors& feeds, bool exact = true);

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace wavefold::runtime
