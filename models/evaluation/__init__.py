"""Scoring a detector on labelled photos, through the pipeline that is deployed."""
