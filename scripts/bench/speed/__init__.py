"""The parts of benchmark.py, some of which the other comparisons with PyTorch share."""
