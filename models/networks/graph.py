from .layer_list import LayerList as Graph

__all__ = ["Graph"]
