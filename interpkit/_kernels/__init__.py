"""Resize loops, written once and compiled once per instruction set."""
