"""Plait beside its peers: what bench/compare.py is made of."""
