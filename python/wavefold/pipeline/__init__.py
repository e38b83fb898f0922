"""Each command, written once over `Source`."""
