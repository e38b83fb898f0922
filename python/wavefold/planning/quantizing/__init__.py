"""`--quantize`: runs what the core's quantizer asks for, and holds the result to its floor."""
