"""The names that are no species."""

NONE_OF_THESE = "none of these"
"""What resembles such examples keeps the detector's class."""
NOT_AN_INSECT = "not an insect"
"""What resembles such examples is not counted."""
ANY_INSECT = "insect"
"""The class of a detector that tells no species apart."""
