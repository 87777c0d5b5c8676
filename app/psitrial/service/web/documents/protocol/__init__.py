"""The statistical section of a protocol. Imports point down this list.

pages.py             as a page, a route and a Word document
design.py            the design, the hypotheses, the size and the randomisation
looks.py             the looks and their boundaries
analysis.py          the safety and futility rules, who is analysed, and the guarantee
characteristics.py   what the attached studies found
plan.py              what they are written from, and the references
"""
