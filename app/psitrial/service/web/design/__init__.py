"""The design workbench. Imports point down this list.

starting.py   beginning, importing, copying and deleting a draft
studies.py    a study's progress and report, and comparing and adopting from it
editing.py    the steps, saved as one goes
reports.py    a report in sentences, tables and `plots`
departures.py what a scenario assumes, in sentences
variants.py   designs that differ in one thing, and their names
keeping.py    a draft's sheet in the database
figures.py    which of its studies' figures still stand
layout.py     a step as its template needs it
starters.py   the kinds of trial to begin from
form/         the inputs, and the ways between them and JSON
"""
