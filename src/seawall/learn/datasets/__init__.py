"""Labelled tables: public benchmarks as downloaded, the user's own, and labelled traffic."""
