"""The GPU pipeline, and the engines that run inside it."""
