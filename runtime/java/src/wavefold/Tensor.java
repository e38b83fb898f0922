package wavefold;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A row-major tensor, which holds a copy of its values. With no shape given, it has one axis. */
public final class Tensor {
  /** ONNX's element types. */
  public enum Type {
    FLOAT32(1),
    UINT8(2),
    INT8(3),
    UINT16(4),
    INT16(5),
    INT32(6),
    INT64(7),
    BOOL(9),
    FLOAT16(10),
    FLOAT64(11),
    UINT32(12),
    UINT64(13);

    final int code;

    Type(int code) {
      this.code = code;
    }

    static Type of(int code) {
      for (Type type : values()) {
        if (type.code == code) {
          return type;
        }
      }
      throw new WavefoldException("ONNX's element type " + code + " is not supported");
    }
  }

  private final Type type;
  final long[] shape;
  final byte[] bytes;

  Tensor(Type type, long[] shape, byte[] bytes) {
    this.type = type;
    this.shape = shape;
    this.bytes = bytes;
  }

  private static Tensor blank(Type type, int count, int bytesEach, long[] shape) {
    long[] own = shape.length == 0 ? new long[] {count} : shape.clone();
    return new Tensor(type, own, new byte[Math.multiplyExact(count, bytesEach)]);
  }

  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = blank(Type.FLOAT32, values.length, Float.BYTES, shape);
    tensor.buffer().asFloatBuffer().put(values);
    return tensor;
  }

  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = blank(Type.INT64, values.length, Long.BYTES, shape);
    tensor.buffer().asLongBuffer().put(values);
    return tensor;
  }

  public static Tensor of(int[] values, long... shape) {
    Tensor tensor = blank(Type.INT32, values.length, Integer.BYTES, shape);
    tensor.buffer().asIntBuffer().put(values);
    return tensor;
  }

  /**
   * Makes a tensor of any type from bytes in the machine's byte order. Unlike in {@code of}, an
   * empty shape means a scalar.
   */
  public static Tensor ofBytes(Type type, byte[] bytes, long... shape) {
    return new Tensor(type, shape.clone(), bytes.clone());
  }

  public Type getType() {
    return type;
  }

  public long[] getShape() {
    return shape.clone();
  }

  public float[] toFloatArray() {
    require(Type.FLOAT32);
    float[] values = new float[bytes.length / Float.BYTES];
    buffer().asFloatBuffer().get(values);
    return values;
  }

  public long[] toLongArray() {
    require(Type.INT64);
    long[] values = new long[bytes.length / Long.BYTES];
    buffer().asLongBuffer().get(values);
    return values;
  }

  public byte[] toByteArray() {
    return bytes.clone();
  }

  @Override
  public String toString() {
    return type + " " + Arrays.toString(shape);
  }

  private ByteBuffer buffer() {
    return ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
  }

  private void require(Type wanted) {
    if (type != wanted) {
      throw new WavefoldException("the tensor is " + this + ", not " + wanted);
    }
  }
}
