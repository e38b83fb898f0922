import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import wavefold.FileSource;
import wavefold.ModelPackage;
import wavefold.ModelStream;
import wavefold.NpuException;
import wavefold.Options;
import wavefold.Report;
import wavefold.Tensor;
import wavefold.WavefoldException;

/** Drives the Java classes, with the same arguments and the same output as c_driver.c. */
public final class Driver {
  private static final int LONGEST_PUSH = 7;

  private final Options options = Options.cpu();
  private final Map<String, Tensor> inputs = new LinkedHashMap<>();
  private final List<float[]> pieces = new ArrayList<>();

  public static void main(String[] words) throws IOException {
    Driver driver = new Driver();
    for (String word : Arrays.copyOfRange(words, 3, words.length)) {
      driver.take(word);
    }
    try {
      System.out.println(driver.perform(words[0], words[1], words[2]));
    } catch (NpuException error) {
      System.out.println("no_npu " + error.getMessage());
    } catch (WavefoldException error) {
      System.out.println("bad_input " + error.getMessage());
    }
    int count = driver.pieces.stream().mapToInt(piece -> piece.length).sum();
    ByteBuffer out = ByteBuffer.allocate(Float.BYTES * count).order(ByteOrder.nativeOrder());
    for (float[] piece : driver.pieces) {
      for (float sample : piece) {
        out.putFloat(sample);
      }
    }
    Files.write(Paths.get("out.raw"), out.array());
  }

  private void take(String word) throws IOException {
    if (word.startsWith("+")) {
      String[] fields = word.substring(1).split(",");
      long[] shape = Arrays.stream(fields).skip(2).mapToLong(Long::parseLong).toArray();
      byte[] bytes = Files.readAllBytes(Paths.get(fields[0] + ".raw"));
      inputs.put(
          fields[0],
          fields[1].equals("1")
              ? Tensor.of(Tensor.ofBytes(Tensor.Type.FLOAT32, bytes).toFloatArray(), shape)
              : Tensor.of(Tensor.ofBytes(Tensor.Type.INT64, bytes).toLongArray(), shape));
    } else if (!word.startsWith("@")) {
      options.set(word.split("=", 2)[0], word.split("=", 2)[1]);
    }
  }

  /** With "memory" a file is on the heap. With "reader" it is mapped at an offset into a file. */
  private static FileSource filesIn(String folder, String how) {
    return name -> {
      byte[] bytes = Files.readAllBytes(Paths.get(folder, name));
      if (how.equals("memory")) {
        return ByteBuffer.wrap(bytes);
      }
      File archive = File.createTempFile("archive", null, new File("."));
      try (RandomAccessFile file = new RandomAccessFile(archive, "rw")) {
        file.writeInt(0);
        file.write(bytes);
        return file.getChannel().map(FileChannel.MapMode.READ_ONLY, Integer.BYTES, bytes.length);
      } finally {
        archive.delete();
      }
    };
  }

  private String perform(String task, String how, String path) {
    if (task.equals("check")) {
      String why = options.whyNoNpu();
      return why == null ? "ok" : "no_npu " + why;
    }
    boolean isOnDisk = how.equals("folder");
    if (task.equals("push")) {
      try (ModelStream stream =
          isOnDisk
              ? new ModelStream(new File(path), options)
              : new ModelStream(path, options, filesIn(".", how))) {
        return pushAll(stream);
      }
    }
    ModelPackage voice =
        isOnDisk
            ? new ModelPackage(new File(path), options)
            : new ModelPackage(options, filesIn(path, how));
    try {
      return use(voice, task);
    } finally {
      voice.close();
      voice.close();
      expect(IllegalStateException.class, voice::getReport);
    }
  }

  private String use(ModelPackage voice, String task) {
    System.out.println("rate " + voice.getSampleRate());
    System.out.println("first " + voice.getInputShapes().keySet().iterator().next());
    boolean hasEnded = true;
    if (task.equals("run")) {
      pieces.add(voice.run(inputs).values().iterator().next().toFloatArray());
    } else {
      // What a callback throws reaches the caller, and leaves the package usable.
      expect(IllegalStateException.class, () -> voice.stream(inputs, piece -> closes(voice)));
      hasEnded = voice.generate(inputs, some -> pieces.add(some) && !task.equals("cancel"));
    }
    print(voice.getReport());
    return hasEnded ? "ok" : "cancelled";
  }

  private static boolean closes(ModelPackage voice) {
    voice.close();
    return true;
  }

  private String pushAll(ModelStream stream) {
    System.out.println("step " + stream.getStep() + " " + stream.getDelay());
    Tensor signal = inputs.remove(inputs.keySet().iterator().next());
    float[] whole = signal.toFloatArray();
    int length = (int) signal.getShape()[signal.getShape().length - 1];
    int rows = whole.length / length;
    stream.push(inputs);
    stream.reset();
    for (int at = 0; at < length; at += LONGEST_PUSH) {
      int size = Math.min(LONGEST_PUSH, length - at);
      float[] some = new float[rows * size];
      for (int row = 0; row < rows; row++) {
        System.arraycopy(whole, row * length + at, some, row * size, size);
      }
      pieces.add(stream.push(some));
    }
    pieces.add(stream.flushSamples());
    print(stream.getReport());
    return "ok";
  }

  private static void print(Report report) {
    for (Report.Part part : report.getParts()) {
      if (part.calls > 0) {
        System.out.println("part " + part.file + " " + part.ranOn + " " + part.calls);
      }
    }
    report.getNotices().forEach(notice -> System.out.println("notice " + notice));
    if (report.getFallbackReason() != null) {
      System.out.println("fallback " + report.getFallbackReason());
    }
  }

  private static void expect(Class<? extends RuntimeException> kind, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException error) {
      if (kind.isInstance(error)) {
        return;
      }
      throw error;
    }
    throw new AssertionError("there was no " + kind);
  }
}
