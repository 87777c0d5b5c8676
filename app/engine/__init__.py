"""Arrays in, arrays out. A live trial, a simulation and `psitrial verify` all run this code."""

# A trial keeps the version that it was locked with. Any change to what a look concludes from given
# data needs a new version, with the old one still served.
RULES_VERSION = 1
