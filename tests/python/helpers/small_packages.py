"""A package and a stream that are small enough to write out, and the model that they stand for."""

import json
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from wavefold import _core
from wavefold.qnn.contexts import compile_contexts, qairt_version

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "w": np.float32(RANDOM.normal(size=(4, 4, 3)) / 3),
    "b": np.float32(RANDOM.normal(size=4)),
    "up": np.float32(RANDOM.normal(size=(4, 1, 2)) / 3),
    **{name: np.int64([n]) for name, n in {"zero": 0, "one": 1, "two": 2, "back": -2}.items()},
    "end": np.int64([1 << 30]),
}
# Each frame gives two samples, and depends on the frame to each side.
BODY = """c = Conv<pads = [{pad}, {pad}]>({x}, w, b) g = Mul(c, gain)
    y = ConvTranspose<strides = [2]>(g, up)"""


def save(path, text, **metadata):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g {text}')
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(WEIGHTS[name], name) for name in sorted(used & set(WEIGHTS))
    )
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return model


def decoder(frames="T", samples="S", batch="1", pad=1):
    head = f"(float[{batch},4,{frames}] x, float[1,4,1] gain) => (float[{batch},1,{samples}] y)"
    return f"{head} {{ {BODY.format(x='x', pad=pad)} }}"


def signal(name, per_hop, shape):
    law = [[0, 1, per_hop]] if per_hop > 1 else []
    return {"name": name, "axis": 2, "per_hop": per_hop, "length": law, "type": 1, "shape": shape}


def timeline():
    signals = {"inputs": [signal("x", 1, [1, 4, 4])], "outputs": [signal("y", 2, [1, 1, 8])]}
    return {"clock": "x", "hop": 1, "remainder": None, "shortest": 1, **signals}


def piece(hops, x, y, **more):
    rest = {"mask": None, "inside": None, "longest": None, "state": []}
    return {"hops": hops, "spans": {"x": x, "y": y}, **rest, **more}


STEP = f"""(float[1,4,4] x, float[1,4,1] gain, float[1,4,2] past)
    => (float[1,1,8] y, float[1,4,2] next) {{
    all = Concat<axis = 2>(past, x) next = Slice(all, back, end, two)
    {BODY.format(x="all", pad=0)} }}"""
STATE = [{"input": "past", "output": "next", "type": 1, "shape": [1, 4, 2]}]
STEP_PIECE = piece(4, [0, 4], [-2, 8], state=STATE)


def masked(frames):
    """Wrong unless the mask is 1 on every real frame."""
    return f"""(float[1,4,{frames}] x, float[1,4,1] gain, float[1,2,{frames}] mask)
        => (float[1,1,{2 * frames}] y) {{ real = Slice(mask, zero, one, one) m = Mul(x, real)
        {BODY.format(x="m", pad=1)} }}"""


def npu_parts(kind):
    if kind == "stream":
        return {"step.onnx": (STEP, STEP_PIECE)}
    if kind == "lengths":
        masks = {n: {"name": "mask", "begin": 0, "size": n} for n in (8, 20)}
        return {
            f"up_to_{n}.onnx": (masked(n), piece(n, [0, n], [0, 2 * n], longest=n, mask=mask))
            for n, mask in masks.items()
        }
    return {
        name: (decoder(n + 2, 2 * n, pad=0), piece(n, [-1, n + 2], [0, 2 * n], inside=inside))
        for name, n, inside in (("short.onnx", 4, None), ("long.onnx", 16, [-1, 17]))
    }


def write_manifest(manifest):
    files = {p.name: p.read_bytes() for p in Path("voice").iterdir() if p.name != "manifest.json"}
    records = {name: {"bytes": len(it), "crc32": zlib.crc32(it)} for name, it in files.items()}
    Path("voice/manifest.json").write_text(json.dumps(manifest | {"files": records}))


def write_package(kind="windows", fallback="whole.onnx", **changes):
    """A CPU part that scales the frames and counts them, and then the decoder in pieces."""
    front = """(float[B,4,T] frames, int64[1] scale) => (float[B,4,T] x, int64[3] size) {
        factor = Cast<to = 1>(scale) x = Mul(frames, factor) size = Shape(frames) }"""
    texts = {"front.onnx": front, "whole.onnx": decoder(batch="B")}
    pieces = npu_parts(kind)
    Path("voice").mkdir()
    parts = []
    for file, text in (texts | {file: text for file, (text, _) in pieces.items()}).items():
        graph = save(f"voice/{file}", text).graph
        names = {"inputs": [v.name for v in graph.input], "outputs": [v.name for v in graph.output]}
        device = "npu" if file in pieces else "cpu"
        parts.append({"file": file, "device": device, **names, "context": None, "estimate_us": 9})
    inputs = {"frames": (1, [None, 4, None]), "scale": (7, [1]), "gain": (1, [1, 4, 1])}
    listed = [{"file": file, **entry} for file, (_, entry) in pieces.items()]
    manifest = {
        "format_version": 1,
        "soc": "SM8650",
        "qairt_version": None,
        "sample_rate": 16000,
        "inputs": [{"name": n, "type": t, "shape": s} for n, (t, s) in inputs.items()],
        "outputs": ["y", "size"],
        "parts": parts,
        "steps": [
            {"kind": "call", "part": "front.onnx"},
            {"kind": kind, "timeline": timeline(), "pieces": listed, "fallback": fallback},
        ],
        **changes,
    }
    write_manifest(manifest)
    return manifest


def feeds_of(length, batch=1):
    frames = np.float32(np.random.default_rng(length).normal(size=(batch, 4, length)))
    return {"frames": frames, "scale": np.int64([2]), "gain": np.float32([[[1], [2], [3], [4]]])}


def original(feeds):
    session = ort.InferenceSession(save("original.onnx", decoder(batch="B")).SerializeToString())
    return session.run(None, {"x": 2 * feeds["frames"], "gain": feeds["gain"]})[0]


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, atol=tolerance, strict=True)


def ran(calls):
    return {file.removesuffix(".onnx"): count for file, count in calls.items() if count}


def write_stream(**changes):
    entry = {"format_version": 1, "step": 4, "delay": 1, "timeline": timeline() | changes}
    text = json.dumps(entry | {"piece": STEP_PIECE})
    save("stream.onnx", STEP, **{"wavefold.stream": text})
    return text


def with_weights_apart(*files):
    """Each model gets a file of weights, named after it."""
    for file in map(Path, files):
        external = {"location": f"{file.stem}.bin", "size_threshold": 100}
        onnx.save(onnx.load(file), file, save_as_external_data=True, **external)


def write_compiled_package():
    """Only the short window has a context."""
    manifest = write_package(qairt_version=qairt_version())
    (context,) = compile_contexts([Path("voice/short.onnx")], _core.find_chip("SM8650").target, 120)
    manifest["parts"][2]["context"] = context.name
    write_manifest(manifest)
    return manifest


def into_hub_cache():
    """Lay the package out as Hugging Face's cache does, and give its folder there."""
    folder, blobs = Path("hub/snapshots/abc/voice"), Path("hub/blobs")
    folder.mkdir(parents=True)
    blobs.mkdir()
    for number, file in enumerate(Path("voice").iterdir()):
        file.rename(blobs / str(number))
        (folder / file.name).symlink_to(f"../../../blobs/{number}")
    return folder
