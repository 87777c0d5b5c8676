"""The pages under /ui. Imports point down this list.

site.py      puts them together
people/      accounts, roles and tokens
documents/   what is filed: the certificate, as a page and a PDF
design/      the workbench: a draft's form, and its studies' reports
trial/       running a trial
frame/       what every page stands on: access, sign-in, forms and templates
display/     results as words, marks, plots and paper
"""
