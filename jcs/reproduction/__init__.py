"""The two papers' tables and figures, for our models or for yours."""
