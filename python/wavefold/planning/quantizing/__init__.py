"""`--quantize`: runs models for the core's quantizer, and enforces the result's SNR floor."""
