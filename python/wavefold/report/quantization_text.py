"""What `--quantize` did, in words."""

from collections.abc import Iterator, Sequence

from wavefold.records.summary import Quantization, QuantizedLayer
from wavefold.records.verdicts import Verification
from wavefold.support.text import counted, listed, listed_layers

_MOST_SHOWN = 3
_USUAL_CALIBRATING_SAMPLES = 3

LOSSES_LEAD = (
    "Each SNR is that of the outputs against the float model, on the CPU, with only that layer "
    "rounded and before it got any more bits."
)
LOSSES_HEADINGS = ("SNR, dB", "Now")


def precision_of(layer: QuantizedLayer) -> str:
    return f"w{layer.weight_bits}a{layer.activation_bits}" if layer.weight_bits else "fp16"


def loss_rows(layers: Sequence[QuantizedLayer]) -> list[list[str]]:
    return [[each.layer, f"{each.snr_db:.1f}", precision_of(each)] for each in layers]


def quantization_lines(done: Quantization, socs: Sequence[str]) -> Iterator[str]:
    place = f"the {socs[0]} emulator" if len(socs) == 1 else "the worst of the chips' emulators"
    if done.measured_on != "emulator":
        place = "the CPU, not the emulator"
    yield (
        f"Quantized to {done.precision}: SNR {done.snr_db:.1f} dB against the float model, on "
        f"{place} (floor: {done.floor_db:g} dB)."
    )
    if done.spectral_distance_db is not None:
        yield f"  Log-spectral distance: {done.spectral_distance_db:.2f} dB. Lower is better."
    yield (
        f"  Measured in {listed([done.output])}, on {counted(done.held_out_samples, 'sample')} "
        f"held out from the {done.calibrating_samples:,} that calibrated."
    )
    worst = (
        f"{listed_layers([own.layer])} ({own.snr_db:.1f} dB)" for own in done.layers[:_MOST_SHOWN]
    )
    yield f"  Rounding costs the most in {', '.join(worst)}."
    if wider := [own.layer for own in done.layers if precision_of(own) != done.precision]:
        layers = counted(len(done.layers), "layer")
        yield f"  {len(wider):,} of {layers} got more bits: {listed_layers(wider, _MOST_SHOWN)}."
    if in_float := sum(precision_of(own) == "fp16" for own in done.layers):
        layers = counted(in_float, "layer") if in_float > 1 else "layer"
        yield f"  16-bit integers are too coarse, so fp16 is kept in the first {layers}."
    if done.left_in_float:
        names = listed_layers((each.layer for each in done.left_in_float), _MOST_SHOWN)
        yield f"  Left in float: {names}. For the first, {done.left_in_float[0].reason}."
    if starved := sum(own.has_few_samples for own in done.layers):
        yield (
            f"WARNING: the samples are too few to round {counted(starved, 'layer')} well. Give "
            "more, or longer ones."
        )
    elif done.calibrating_samples < _USUAL_CALIBRATING_SAMPLES:
        yield "WARNING: so few samples may miss what other inputs reach. Give 4 or more."


def exactness_lines(check: Verification, of_what: str) -> Iterator[str]:
    """Omits a passed check's SNRs, because none of them is measured against the float model."""
    title, *evidence = check.lines()
    yield title.replace("Check", f"Check of {of_what}")
    yield from (f"  {note}" for note in check.notes) if check.passed else evidence
