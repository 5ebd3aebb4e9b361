"""What every other layer builds on: arrays, boxes, errors, files and the like."""
