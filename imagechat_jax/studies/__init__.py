"""The papers' human studies. Items become screens, and answers become reports and training data."""
