package wavefold;

import java.io.File;
import java.util.Map;
import java.util.function.Predicate;

/** A folder that {@code wavefold package} wrote. Calls from several threads are serialized. */
public final class ModelPackage implements AutoCloseable {
  private long handle;
  private int runsUnderWay;

  public ModelPackage(File folder, Options options) {
    handle = Native.open(false, Native.utf8(folder.getPath()), null, Native.encode(options));
  }

  /** {@code files} is kept, since a fallback is loaded only when an input needs it. */
  public ModelPackage(Options options, FileSource files) {
    handle = Native.open(false, null, Native.checked(files), Native.encode(options));
  }

  /** In Hz, or 0 if the package records none. */
  public synchronized int getSampleRate() {
    return (int) Native.sampleRate(handle());
  }

  /** Each input's shape, by name. An axis of any length is -1. */
  public synchronized Map<String, long[]> getInputShapes() {
    return Native.inputShapes(handle());
  }

  /** The report of the most recent run. */
  public synchronized Report getReport() {
    return Native.reportOf(handle());
  }

  /** Returns the original model's outputs, by name and in the model's order. */
  public Map<String, Tensor> run(Map<String, Tensor> inputs) {
    Native.Receiver outputs = new Native.Receiver(null);
    run(inputs, outputs);
    return outputs.tensors;
  }

  /**
   * Passes the outputs to {@code receive} piece by piece, on this thread, until {@code receive}
   * returns false or throws.
   *
   * @return whether the run reached its end
   */
  public boolean stream(Map<String, Tensor> inputs, Predicate<Map<String, Tensor>> receive) {
    return run(inputs, new Native.Receiver(Native.checked(receive)));
  }

  /** Like {@link #stream}, with the samples of the first output that is float32. */
  public boolean generate(Map<String, Tensor> inputs, Predicate<float[]> receive) {
    String[] audio = {null};
    return stream(
        inputs,
        piece -> {
          if (audio[0] == null) {
            audio[0] = Native.firstFloats(piece);
          }
          return !piece.containsKey(audio[0]) || receive.test(piece.get(audio[0]).toFloatArray());
        });
  }

  /** Waits for any run on another thread. To end the run sooner, return false from its callback. */
  @Override
  public synchronized void close() {
    if (runsUnderWay > 0) {
      throw new IllegalStateException("a callback cannot close its package; return false first");
    }
    Native.close(handle);
    handle = 0;
  }

  private synchronized boolean run(Map<String, Tensor> inputs, Native.Receiver receiver) {
    runsUnderWay++;
    try {
      return Native.run(handle(), Native.encode(inputs), receiver, receiver.receive != null);
    } finally {
      runsUnderWay--;
    }
  }

  private long handle() {
    if (handle == 0) {
      throw new IllegalStateException("the package is closed");
    }
    return handle;
  }
}
