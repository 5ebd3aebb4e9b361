"""What naming is made from: its feature network, and the examples in a labelled data set."""
