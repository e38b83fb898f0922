package wavefold;

import java.io.File;
import java.util.Collections;
import java.util.Map;

/**
 * A model that {@code wavefold stream} wrote. Calls from several threads are serialized. Each call
 * allocates its results, so use the C API in a real-time audio callback.
 */
public final class ModelStream implements AutoCloseable {
  private long handle;

  public ModelStream(File model, Options options) {
    handle = Native.open(true, Native.utf8(model.getPath()), null, Native.encode(options));
  }

  public ModelStream(String model, Options options, FileSource files) {
    handle = Native.open(true, Native.utf8(model), Native.checked(files), Native.encode(options));
  }

  /** The input samples that one run of the model takes. */
  public synchronized int getStep() {
    return (int) Native.step(handle());
  }

  /** The input samples by which the slowest output trails. */
  public synchronized int getDelay() {
    return (int) Native.delay(handle());
  }

  /** Each input's shape, by name. The signals come first, and their time axis is -1. */
  public synchronized Map<String, long[]> getInputShapes() {
    return Native.inputShapes(handle());
  }

  /** The report of all calls since the stream was opened. */
  public synchronized Report getReport() {
    return Native.reportOf(handle());
  }

  /**
   * Takes any number of samples, and returns the output samples that are ready, which may be none.
   * An input that is not a signal keeps its value until it is fed again.
   */
  public synchronized Map<String, Tensor> push(Map<String, Tensor> inputs) {
    Native.Receiver outputs = new Native.Receiver(null);
    Native.run(handle(), Native.encode(inputs), outputs, false);
    return outputs.tensors;
  }

  /** Pushes row-major samples of the first signal input, and returns the first float32 output. */
  public float[] push(float[] samples) {
    Map.Entry<String, long[]> signal = getInputShapes().entrySet().iterator().next();
    long[] shape = signal.getValue();
    long valuesInASample = 1;
    for (long size : shape) {
      valuesInASample *= Math.max(size, 1);
    }
    for (int axis = 0; axis < shape.length; axis++) {
      if (shape[axis] < 0) {
        shape[axis] = samples.length / valuesInASample;
      }
    }
    return floatsOf(push(Collections.singletonMap(signal.getKey(), Tensor.of(samples, shape))));
  }

  /**
   * Ends the signal, returns the remaining output, and resets the stream. If the result cannot be
   * exact at this length, it throws and changes nothing, so that the missing samples can be pushed.
   */
  public synchronized Map<String, Tensor> flush() {
    Native.Receiver outputs = new Native.Receiver(null);
    Native.flush(handle(), outputs);
    return outputs.tensors;
  }

  /** Like {@link #flush}, with the samples of the first float32 output. */
  public float[] flushSamples() {
    return floatsOf(flush());
  }

  /** Forgets the signal so far. */
  public synchronized void reset() {
    Native.reset(handle());
  }

  @Override
  public synchronized void close() {
    Native.close(handle);
    handle = 0;
  }

  private static float[] floatsOf(Map<String, Tensor> outputs) {
    return outputs.get(Native.firstFloats(outputs)).toFloatArray();
  }

  private long handle() {
    if (handle == 0) {
      throw new IllegalStateException("the stream is closed");
    }
    return handle;
  }
}
