"""Following live insects: their visits, and how many are present."""
