"""Counts by period, alerts, and the forms that they are printed in."""
