"""The parts of scripts/overhead.py."""
