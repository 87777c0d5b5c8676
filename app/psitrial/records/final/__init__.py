"""The numbers of a final report, on everyone who was randomised. Each of its forms reads this record."""
