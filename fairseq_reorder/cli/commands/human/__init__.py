"""Write a blind A/B sheet for human judges, and score the filled sheets."""
