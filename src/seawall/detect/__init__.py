"""Batches of records to incidents, in two steps: summarise in any order, then judge in time order."""
