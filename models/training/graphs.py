from .cuda_graphs import CudaGraphPasses as GraphedPasses

__all__ = ["GraphedPasses"]
