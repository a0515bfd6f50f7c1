"""Tests of coefficients and of whole terms."""
