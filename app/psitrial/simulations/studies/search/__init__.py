"""The parts of a search for a design, which `../finding.py` puts together. Imports point down this list.

shortlist.py  the finalists that no other beats, and what each gives up
heats.py      which designs are tried, and which go on
race.py       many designs on the same simulated participants
measures.py   what designs are compared on
layouts.py    what a search may change
"""
