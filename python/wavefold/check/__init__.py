"""Checks that two models compute the same thing."""
