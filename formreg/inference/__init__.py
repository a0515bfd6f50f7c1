"""Tests, intervals and effects, from plain values."""
