"""Loops on secret shares, written once and compiled for each instruction set."""
