from .scaled_photos import ScaledPhotos

__all__ = ["ScaledPhotos"]
