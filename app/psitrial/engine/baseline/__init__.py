"""What is known of a participant before they have an arm, and the analyses that adjust for it."""
