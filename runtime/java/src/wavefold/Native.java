package wavefold;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.Predicate;

/**
 * The bridge to jni.cpp. The native code calls only this class, so a code shrinker needs to keep no
 * other class. Text is passed as bytes, since JNI's own strings are not standard UTF-8.
 */
final class Native {
  // Values of the C API's wavefold_status.
  private static final int NO_NPU = 3;
  private static final int NO_MEMORY = 4;

  static {
    System.loadLibrary("wavefold_jni");
  }

  private Native() {}

  /** Gathers tensors, and hands them to {@code receive} at the end of each piece. */
  static final class Receiver {
    final Predicate<Map<String, Tensor>> receive;
    Map<String, Tensor> tensors = new LinkedHashMap<>();

    Receiver(Predicate<Map<String, Tensor>> receive) {
      this.receive = receive;
    }
  }

  static native void checkNpu(byte[][] options);

  static native long open(boolean isStream, byte[] path, FileSource files, byte[][] options);

  static native void close(long handle);

  /** Runs a package, or pushes to a stream. Returns false if the receiver cancelled. */
  static native boolean run(long handle, Object[] inputs, Receiver receiver, boolean inPieces);

  static native void flush(long handle, Receiver receiver);

  static native void reset(long handle);

  static native long sampleRate(long handle);

  static native long step(long handle);

  static native long delay(long handle);

  private static native void inputs(long handle, Receiver receiver);

  private static native void report(long handle, Report report);

  static <T> T checked(T callback) {
    return Objects.requireNonNull(callback, "the callback is null");
  }

  static byte[] utf8(String text) {
    if (text.indexOf(0) >= 0) {
      throw new WavefoldException("a name or an option holds the character 0");
    }
    return text.getBytes(StandardCharsets.UTF_8);
  }

  /** Returns the options as alternating keys and values. */
  static byte[][] encode(Options options) {
    byte[][] words = new byte[2 * options.values.size()][];
    int at = 0;
    for (Map.Entry<String, String> option : options.values.entrySet()) {
      words[at++] = utf8(option.getKey());
      words[at++] = utf8(option.getValue());
    }
    return words;
  }

  /** Returns three fields for each tensor: name, type code followed by shape, and bytes. */
  static Object[] encode(Map<String, Tensor> tensors) {
    Object[] fields = new Object[3 * tensors.size()];
    int at = 0;
    for (Map.Entry<String, Tensor> entry : tensors.entrySet()) {
      Tensor tensor = entry.getValue();
      long[] numbers = new long[1 + tensor.shape.length];
      numbers[0] = tensor.getType().code;
      System.arraycopy(tensor.shape, 0, numbers, 1, tensor.shape.length);
      fields[at++] = utf8(entry.getKey());
      fields[at++] = numbers;
      fields[at++] = tensor.bytes;
    }
    return fields;
  }

  static Map<String, long[]> inputShapes(long handle) {
    Receiver ports = new Receiver(null);
    inputs(handle, ports);
    Map<String, long[]> shapes = new LinkedHashMap<>();
    ports.tensors.forEach((name, port) -> shapes.put(name, port.shape));
    return shapes;
  }

  static Report reportOf(long handle) {
    Report report = new Report();
    report(handle, report);
    return report;
  }

  static String firstFloats(Map<String, Tensor> outputs) {
    for (Map.Entry<String, Tensor> output : outputs.entrySet()) {
      if (output.getValue().getType() == Tensor.Type.FLOAT32) {
        return output.getKey();
      }
    }
    throw new WavefoldException("no output is float32; take the outputs as tensors");
  }

  private static String text(byte[] utf8) {
    return new String(utf8, StandardCharsets.UTF_8);
  }

  // The methods below are called from jni.cpp.

  private static void fail(int status, byte[] message) {
    if (status == NO_MEMORY) {
      throw new OutOfMemoryError(text(message));
    }
    throw status == NO_NPU ? new NpuException(text(message)) : new WavefoldException(text(message));
  }

  private static ByteBuffer read(Object source, byte[] name) {
    FileSource files = (FileSource) source;
    try {
      ByteBuffer file = Objects.requireNonNull(files.read(text(name)), text(name)).slice();
      return file.isDirect() ? file : ByteBuffer.allocateDirect(file.remaining()).put(file);
    } catch (IOException cause) {
      WavefoldException error = new WavefoldException("cannot read '" + text(name) + "': " + cause);
      error.initCause(cause);
      throw error;
    }
  }

  private static void addTensor(Object receiver, byte[] name, int type, long[] shape, byte[] data) {
    ((Receiver) receiver).tensors.put(text(name), new Tensor(Tensor.Type.of(type), shape, data));
  }

  private static boolean endPiece(Object receiver) {
    Receiver own = (Receiver) receiver;
    Map<String, Tensor> piece = own.tensors;
    own.tensors = new LinkedHashMap<>();
    return own.receive.test(piece);
  }

  private static void addPart(
      Object report, byte[] file, byte[] ranOn, long offChip, long calls, long first, double time) {
    Report.Part part = new Report.Part(text(file), text(ranOn), offChip, calls, first, time);
    ((Report) report).parts.add(part);
  }

  private static void addNotice(Object report, byte[] notice) {
    ((Report) report).notices.add(text(notice));
  }

  private static void setFallback(Object report, byte[] reason) {
    ((Report) report).fallbackReason = text(reason);
  }
}
