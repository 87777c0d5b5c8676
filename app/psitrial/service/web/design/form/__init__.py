"""The workbench's form. Imports point down this list.

review.py            the one check, behind every button
following.py         what an edit carries with it
faults.py            the API's messages in the form's words
filling.py           between a sheet and JSON
steps.py             the steps, in order
trial_inputs.py      every field of a definition, and its help
scenario_inputs.py   the same for a scenario and a study
baseline_inputs.py   a scenario's covariates
options.py           what the inputs offer, and when they apply
inputs.py            what an input is
sheet.py             the text that was typed, and merging two people's
typed.py             numbers and lists as people type them
"""
