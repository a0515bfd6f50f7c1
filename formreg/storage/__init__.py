"""The model file: plain values to JSON and back."""
