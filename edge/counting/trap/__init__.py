"""Counting what is stuck on a card, photo after photo."""
