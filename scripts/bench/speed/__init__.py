"""The parts of scripts/bench/benchmark.py."""
